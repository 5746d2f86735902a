from dataclasses import fields
from itertools import count

import pytest

from dbscan_spec.inputs.problem import read_metric
from dbscan_spec.io.formats.options import ReadOptions
from dbscan_spec.io.points import PointOptions, read_points_file


@pytest.fixture
def save(tmp_path):
    """A function that writes text or bytes to a new file with no suffix, and returns its path."""
    numbers = count()

    def write_file(content):
        path = tmp_path / f"file{next(numbers)}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write_file


@pytest.fixture
def read(save):
    """A function that reads the points of a file with the given content and options."""

    def read_points(content, **options):
        options["metric"] = read_metric(options.get("metric"))
        read_options = ReadOptions(
            **{f.name: options.pop(f.name) for f in fields(ReadOptions) if f.name in options}
        )
        return read_points_file(save(content), PointOptions(read_options=read_options, **options))

    return read_points
