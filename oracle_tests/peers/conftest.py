import os
from contextlib import ExitStack

import pytest

from dbscan_spec.conformance.adapters import ADAPTERS, postgis
from oracle_tests.tools.peers.database import start_temporary_postgis


@pytest.fixture(autouse=True)
def unset_database_url(monkeypatch):
    monkeypatch.delenv(postgis.ENVIRONMENT_VARIABLE, raising=False)


@pytest.fixture
def database(monkeypatch):
    pytest.importorskip("psycopg")
    with ExitStack() as stack:
        try:
            conninfo = stack.enter_context(start_temporary_postgis())
        except ValueError as error:
            pytest.skip(str(error))
        monkeypatch.setenv(postgis.ENVIRONMENT_VARIABLE, conninfo)
        monkeypatch.setattr(postgis, "_connection", None)  # It may lead to an earlier server.
        yield conninfo


@pytest.fixture(params=ADAPTERS)
def installed(request):
    """Each adapter whose package is installed."""
    adapter = ADAPTERS[request.param]
    if not (adapter.name in ("sklearn", "sklearn-kd-tree") or os.environ.get("TEST_PEERS")):
        pytest.skip("starting R, Java and the rest is slow: set TEST_PEERS=1")
    if adapter.name == "postgis":
        request.getfixturevalue("database")
    try:
        adapter.get_version()
    except ValueError as error:
        pytest.skip(str(error))
    return adapter
