"""Validation of output paths, and atomic writes of files and directories."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from dbscan_spec._utils.signals import defer_signals

type PathLike = str | os.PathLike[str]

#: Suffixes that imply no particular format, so that any text may be written to them.
_PLAIN_SUFFIXES = (".txt", ".text", ".dat", ".data", ".out", ".log", ".tmp")
#: Matches names such as ``run.2`` and ``eps0.5km``, in which the dot does not start a suffix.
_NUMERIC_SUFFIX = re.compile(r"\.\d+$|\d\.\d+k?m$")


def check_output_suffix(path: PathLike, content: str, *suffixes: str) -> None:
    """Raise ValueError if the suffix of ``path`` implies a format other than ``suffixes``.

    ``content`` describes the output in the error message.
    """
    name = Path(path).name.lower()
    suffix = "" if _NUMERIC_SUFFIX.search(name) else Path(name).suffix
    if suffix not in ("", *suffixes, *_PLAIN_SUFFIXES) and not _is_stream(path):
        raise ValueError(
            f"{path} would hold {content}, and not {suffix}: "
            f"end its name in {', '.join(suffixes)} or .txt"
        )


def _is_stream(path: PathLike) -> bool:
    """Return whether ``path`` exists and is not a regular file, like a pipe or /dev/stdout."""
    return os.path.exists(path) and not os.path.isfile(path)


def check_output_path(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise ValueError if ``path`` is not a writable file path, or is one of ``inputs``.

    Files are compared by identity, so a link to an input is also rejected.
    """
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"output path {path} is a directory; expected a file")
    if not target.resolve().parent.is_dir():
        raise ValueError(f"cannot write {path}: directory {target.parent} does not exist")
    if not target.is_file():
        return
    for source in filter(None, inputs):
        if source != "-" and not os.path.exists(source):
            continue
        # "-" is standard input, which the shell may have redirected from the output file.
        if os.path.samestat(target.stat(), os.stat(0 if source == "-" else source)):
            raise ValueError(f"{path} is an input, and is never overwritten: choose another name")
    if not os.access(target, os.W_OK):
        raise ValueError(f"{path} is read-only")


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to ``path`` on success.

    If the block raises, ``path`` is unchanged. A pipe or a device is written directly.
    """
    check_output_path(path)
    if _is_stream(path):
        yield Path(path)
        return
    target = Path(path).resolve()
    temporary_path = target.with_name(f".draft-{secrets.token_hex(6)}{Path(path).suffix}")
    try:
        try:
            temporary_path.touch(exist_ok=False)
        except OSError as error:
            raise ValueError(f"cannot write {path}: {error.strerror}") from error
        if target.exists():
            shutil.copymode(target, temporary_path)
        yield temporary_path
        temporary_path.replace(target)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def write_text_atomically(path: PathLike, text: Iterable[str]) -> None:
    """Write ``text``, a string or an iterable of chunks, to ``path`` atomically as UTF-8."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        file.writelines([text] if isinstance(text, str) else text)


def write_directory_atomically(directory: Path, files: Iterable[tuple[str, str | bytes]]) -> None:
    """Write all ``files``, given as relative paths and contents, into ``directory``, or none."""
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=".draft-", dir=directory) as temporary_path:
            for name, contents in files:
                path = Path(temporary_path, name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
            with defer_signals():
                for entry in Path(temporary_path).iterdir():
                    entry.move_into(directory)
    finally:
        if is_new and not any(directory.iterdir()):
            directory.rmdir()
