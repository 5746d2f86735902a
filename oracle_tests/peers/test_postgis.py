import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

import pytest

from dbscan_spec import conform
from dbscan_spec.conformance.adapters import ADAPTERS, postgis
from oracle_tests.tools.peers.database import start_temporary_postgis


@pytest.fixture
def attempts(monkeypatch):
    """A driver that quotes the string which it cannot use, as libpq does."""
    tried = []

    def connect(conninfo, **options):
        tried.append(conninfo)
        raise RuntimeError(f"invalid URI: {conninfo}")

    driver = SimpleNamespace(connect=connect, Error=RuntimeError)
    monkeypatch.setitem(sys.modules, "psycopg", driver)
    return tried


@pytest.mark.parametrize("value", [None, "", "  "])
def test_the_database_must_be_configured(attempts, monkeypatch, value):
    if value is not None:
        monkeypatch.setenv(postgis.ENVIRONMENT_VARIABLE, value)
    with pytest.raises(ValueError, match="DBSCAN_SPEC_POSTGIS is not set"):
        conform("postgis")
    assert attempts == []


def test_a_password_is_in_no_message_or_traceback(attempts, monkeypatch):
    monkeypatch.setenv(postgis.ENVIRONMENT_VARIABLE, "password=swordfish")
    with pytest.raises(ValueError, match="did not connect") as raised:
        ADAPTERS["postgis"].get_version()
    assert attempts == ["password=swordfish"]
    assert "swordfish" not in "".join(traceback.format_exception(raised.value))


def test_a_run_writes_nothing(database):
    import psycopg

    # Any transaction that writes takes the next id.
    next_id = "SELECT pg_snapshot_xmax(pg_current_snapshot())"
    with psycopg.connect(database, autocommit=True) as connection:
        before = connection.execute(next_id).fetchone()
        assert conform("postgis", groups="examples").ok
        assert connection.execute(next_id).fetchone() == before


def test_a_database_without_the_extension_raises_a_setup_error(database):
    import psycopg

    with psycopg.connect(database) as connection:
        connection.execute("DROP EXTENSION postgis")
    with pytest.raises(ValueError, match="CREATE EXTENSION postgis"):
        conform("postgis")


def test_the_temporary_server_has_no_port_and_leaves_no_files(database):
    import psycopg

    with (
        start_temporary_postgis() as conninfo,
        psycopg.connect(conninfo, client_encoding="utf8") as db,
    ):
        assert db.execute("SHOW listen_addresses").fetchone() == ("",)
        directory = Path(db.info.host)
        assert directory.exists()
    assert not directory.exists()
