"""Exception classes that one package raises and another handles."""


class LabelColumnError(ValueError):
    """Raised when the column of labels cannot be identified without an option."""


class KindColumnError(ValueError):
    """Raised when the column of kinds cannot be identified without an option."""


class RowOrderError(ValueError):
    """Raised when the file contradicts pairing its rows with the points by position."""
