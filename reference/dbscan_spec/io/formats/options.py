"""Options that control how a file is parsed."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """Options for parsing a file. A setting that is None is detected from the contents."""

    #: Whether the table has a header row.
    header: bool | None = None
    #: The decimal mark: "." or ",".
    decimal: str | None = None
    skip_lines: int = 0
    #: Whether a line that could be a comment or a row is a comment.
    comments: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    #: A key of :data:`dbscan_spec.io.formats.delimiter_detection.DELIMITERS`, or the character.
    delimiter: str | None = None
    #: Whether a double quote at the start of a cell opens a quoted cell.
    quotes: bool | None = None
    #: Whether the file holds a matrix of distances.
    is_distance_matrix: bool = False
    #: For a file of labels or flags, the number of points; None for any other file.
    label_count: int | None = None
    #: The JSON members to prefer, where an object has several lists.
    preferred_members: tuple[str, ...] = ("points", "distances", "data")

    @property
    def has_labels(self) -> bool:
        """Whether the file holds labels or flags rather than points."""
        return self.label_count is not None

    def format_option_name(self, name: str) -> str:
        """Return the command-line name of an option: ``header`` is ``label-header`` for labels."""
        return f"label-{name}" if self.has_labels else name
