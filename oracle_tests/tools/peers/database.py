"""A temporary PostgreSQL server with PostGIS, on a socket in a private directory and no port."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path


def find_server_directory():
    """Return the directory of PostgreSQL's server programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    if found is None:
        raise ValueError("postgis needs a server. Install it with: apt install postgresql-postgis")
    return Path(found).resolve().parent


@contextmanager
def start_temporary_postgis():
    """Yield a connection string, then stop the server and delete its files."""
    server_directory = find_server_directory()
    # PostgreSQL will not run as root.
    owner = "nobody" if os.geteuid() == 0 else None
    # PGHOST, PGPORT and the like could point these programs at somebody's real server.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PG")}
    with tempfile.TemporaryDirectory(prefix="postgis-") as directory:
        if owner:
            shutil.chown(directory, owner)

        def run(program, *arguments, check=True):
            done = subprocess.run(
                [server_directory / program, *arguments],
                user=owner,
                cwd=directory,
                env=environment,
                capture_output=True,
                text=True,
            )
            if check and done.returncode != 0:
                raise ValueError(f"postgis needs a server, but {program} said: {done.stderr}")

        conninfo = f"host='{directory}' port=5432 user=peers dbname=postgres"
        settings = f"-c listen_addresses='' -c unix_socket_directories='{directory}' -c port=5432"
        run("initdb", "-D", "data", "-U", "peers", "--auth=trust", "--no-sync", "--no-locale")
        try:
            run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", settings)
            run("psql", "-X", "-c", "CREATE EXTENSION postgis", conninfo)
            yield conninfo
        finally:
            run("pg_ctl", "stop", "-D", "data", "-m", "immediate", check=False)
