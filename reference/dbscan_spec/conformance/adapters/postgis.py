"""The adapter for PostGIS, which runs read-only queries in a database that the user configures."""

import os
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A psycopg connection. psycopg is optional, so its types cannot be imported.
type Connection = Any

ENVIRONMENT_VARIABLE = "DBSCAN_SPEC_POSTGIS"

# %b binds a parameter in binary, so no number is turned into text.
_QUERY = """
    SELECT ST_ClusterDBSCAN(ST_MakePoint(x, y), %b::float8, %b::integer) OVER (ORDER BY i)
    FROM unnest(%b::float8[], %b::float8[]) WITH ORDINALITY AS points (x, y, i)
    ORDER BY i
"""

# Reused between cases, because loading PostGIS makes each new session slow.
_connection: Connection = None


def _connect() -> Connection:
    """Open a read-only connection, or raise a ``ConnectionError`` that contains no password."""
    psycopg = import_module("psycopg")
    if not (conninfo := os.environ.get(ENVIRONMENT_VARIABLE, "").strip()):
        raise ConnectionError(f"{ENVIRONMENT_VARIABLE} is not set to a connection string")
    try:
        connection = psycopg.connect(conninfo, autocommit=True, client_encoding="utf8")
    except psycopg.Error, UnicodeError:
        connection = None
    # Raise outside the handler, so that the driver's error is not attached as __context__.
    if connection is None:
        raise ConnectionError(
            f"the connection string in {ENVIRONMENT_VARIABLE} did not connect. "
            "The driver's reason can quote a password, so it is withheld: "
            f'psql "${ENVIRONMENT_VARIABLE}" shows it'
        )
    connection.read_only = True
    # Cancel the query when a timed-out worker is killed. Some servers lack the setting.
    with suppress(psycopg.Error):
        connection.execute("SET client_connection_check_interval = '1s'")
    return connection


def query_version() -> str:
    """Return the version of PostGIS in the configured database."""
    with _connect() as connection:
        query = "SELECT to_regproc('postgis_lib_version')"
        if connection.execute(query).fetchone()[0] is None:
            raise ConnectionError("the database lacks the extension: CREATE EXTENSION postgis")
        return str(connection.execute("SELECT postgis_lib_version()").fetchone()[0])


def postgis(points: NDArray[np.float64], eps: float, min_pts: int) -> list[int]:
    """Cluster ``points`` with ``ST_ClusterDBSCAN``, and convert its NULL labels to -1."""
    global _connection
    if _connection is None or _connection.closed:
        _connection = _connect()
    x, y = points.T.tolist()
    with _connection.transaction():
        rows = _connection.execute(_QUERY, (float(eps), min_pts, x, y)).fetchall()
    return [-1 if label is None else label for (label,) in rows]
