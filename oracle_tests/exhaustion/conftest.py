import sys
from functools import lru_cache

import pytest

from dbscan_spec import definitions

#: The literal definitions call these functions repeatedly with the same arguments.
MEMOIZED_FUNCTIONS = ("neighbourhood", "is_core", "is_border", "reachable_from", "core_points")


def memoize(function):
    @lru_cache
    def call_cached(*arguments):
        answer = function(*arguments)
        return frozenset(answer) if isinstance(answer, set) else answer

    return call_cached


@pytest.fixture(autouse=True)
def memoized_definitions(monkeypatch):
    """Memoize ``MEMOIZED_FUNCTIONS``, so that each runs once per graph and not per labelling."""
    modules = [m for name, m in sys.modules.items() if name.startswith(f"{definitions.__name__}.")]
    for module in modules:
        for name in MEMOIZED_FUNCTIONS:
            if hasattr(module, name):
                monkeypatch.setattr(module, name, memoize(getattr(module, name)))
