"""Inference of a column's role, such as id, label or latitude, from its name."""

import re
from enum import Enum, auto
from functools import lru_cache


class ColumnRole(Enum):
    """The role that a word in a column's name suggests. A role alone never excludes a column."""

    #: Row numbers that a tool added, with an empty or generated column name.
    INDEX = auto()
    ID = auto()
    #: An id if it counts the rows; otherwise a measurement, as in ``row, col``.
    COUNTER = auto()
    CLUSTER = auto()
    #: Some other grouping, such as a species.
    CLASS = auto()
    KIND = auto()
    LATITUDE = auto()
    LONGITUDE = auto()
    #: N or S beside a latitude, or E or W beside a longitude.
    HEMISPHERE = auto()
    AXIS = auto()
    OTHER = auto()


COORDINATE_ROLES = (ColumnRole.AXIS, ColumnRole.LATITUDE, ColumnRole.LONGITUDE)
#: Column names such as ``customerid``. The suffix alone proves nothing: ``lipid`` is a measurement.
_COMPOUND_ID_NAMES = [
    f"{entity}id"
    for entity in re.findall(
        r"\w+",
        "account case cell client cust customer device employee event feature gene item member "
        "node object order patient person point product record row sample sensor session site "
        "station store student subject transaction trip user vehicle",
    )
]
#: The complete names of columns that never hold coordinates. The manual lists them.
_METADATA_NAME = re.compile(
    r"(?:.+ )?id|index|idx|fid|gid|ogc fid|name|notes?|comments?"
    r"|(?:cluster|label|kind)s?(?: [0-9]+)?|cid|class|species|target|is core|is noise"
)
#: Names that mark a column as metadata only if it holds consecutive row numbers.
_ROW_COUNTER_NAMES = ("no", "nr", "point", "obs")
#: Maps a word in a column name to the column's content: kinds, core flags or noise flags.
KIND_TOPIC_BY_WORD = {
    "kind": "kinds",
    "kinds": "kinds",
    "core": "core",
    "iscore": "core",
    "isseed": "core",
}
KIND_TOPIC_BY_WORD |= dict.fromkeys(["noise", "isnoise", "outlier", "isoutlier"], "noise")
#: In order of precedence, for a column name that has words of several roles.
_WORDS_BY_ROLE = {
    ColumnRole.LATITUDE: "lat latitude latitud breitengrad",
    ColumnRole.LONGITUDE: "lon lng longitude longitud längengrad",
    ColumnRole.CLUSTER: "cluster clusters clusterid clusterdbscan label labels dbscan cid pred "
    "predicted prediction ypred assignment membership",
    ColumnRole.ID: "id ids uid uuid guid identifier name key index idx fid gid oid pid rownames "
    + " ".join(_COMPOUND_ID_NAMES),
    ColumnRole.KIND: " ".join(KIND_TOPIC_BY_WORD),
    ColumnRole.CLASS: "class category group species target truth ytrue groundtruth note notes "
    "comment comments",
    ColumnRole.COUNTER: "no nr num number row n i point obs case sample record",
}
_ROLE_BY_WORD = {word: role for role, words in _WORDS_BY_ROLE.items() for word in words.split()}
#: Words that override any role: ``lat_error`` is not a latitude, nor ``cluster_size`` a label.
_MEASUREMENT_WORDS = {
    "size",
    "count",
    "length",
    "area",
    "distance",
    "dist",
    "score",
    "error",
    "accuracy",
}
_LONGITUDE_ABBREVIATION = re.compile(r"(?:.* )?long(?: (?:dd|deg|degrees|dec|decimal|wgs|x))*")
_HEMISPHERE_NAME = re.compile(r"ns|ew|(?:gps)?(?:lat|lon|lng)\w*(?:ref|hem\w*|dir\w*|ns|ew)")
_INDEX_NAME = re.compile(r"|#|Unnamed: \d+(?:\.\d+)?|\.\.\.\d+|__index_level_\d+__|level_0")


@lru_cache(maxsize=1024)
def split_words(column_name: str) -> list[str]:
    """Split ``column_name`` into lower-case words: ``pickupLat_2`` gives pickup, lat and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", column_name[:200])
    return re.findall(r"[^\W\d_]+|\d+", spaced.lower())


def infer_role(column_name: str) -> ColumnRole:
    """Return the role that ``column_name`` suggests, ignoring numbers and a bracketed unit."""
    words = [w for w in split_words(re.split(r"[(\[]", column_name)[0]) if not w.isdigit()]
    if _INDEX_NAME.fullmatch(column_name):
        return ColumnRole.INDEX
    if _MEASUREMENT_WORDS.intersection(words):
        return ColumnRole.OTHER
    if _HEMISPHERE_NAME.fullmatch("".join(words)):
        return ColumnRole.HEMISPHERE
    if _LONGITUDE_ABBREVIATION.fullmatch(phrase := " ".join(words)):
        return ColumnRole.LONGITUDE
    if phrase in ("x", "y", "z", "w"):
        return ColumnRole.AXIS
    return min(
        (_ROLE_BY_WORD[w] for w in words if w in _ROLE_BY_WORD),
        key=[*_WORDS_BY_ROLE].index,
        default=ColumnRole.OTHER,
    )


def find_kind_topic(column_name: str) -> str | None:
    """Return "kinds", "core" or "noise" if ``column_name`` has a word for it, or else None."""
    return next(
        (
            KIND_TOPIC_BY_WORD[word]
            for word in split_words(column_name)
            if word in KIND_TOPIC_BY_WORD
        ),
        None,
    )


def is_metadata_name(column_name: str, is_row_counter: bool) -> bool:
    """Return whether the whole of ``column_name`` marks its column as not a coordinate.

    Names such as ``no`` and ``point`` do so only if the column ``is_row_counter``.
    """
    phrase = " ".join(split_words(column_name))
    if phrase in _ROW_COUNTER_NAMES:
        return is_row_counter
    return bool(
        phrase in _COMPOUND_ID_NAMES
        or _INDEX_NAME.fullmatch(column_name)
        or _METADATA_NAME.fullmatch(phrase)
    )


def is_known_column_name(text: str) -> bool:
    """Return whether ``text`` is certainly a column name, and not a value.

    ``cluster_id`` is one, whereas ``cluster 7`` may be a label.
    """
    words = split_words(text)
    is_value = words in ([], ["noise"], ["core"], ["outlier"], ["no"], ["n"], ["i"])
    return not is_value and all(infer_role(word) is not ColumnRole.OTHER for word in words)
