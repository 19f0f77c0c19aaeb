"""Real databases that a test can fill, and a PostgreSQL server that it can take down."""

import glob
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
import sqlalchemy as sa

from tests.support.live import eventually, free_port

PASSWORD = "s3same/@open"
_ESCAPED_PASSWORD = "s3same%2F%40open"
_NUMBERS = count()


class PostgresServer:
    def __init__(self):
        path = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
        initdb = shutil.which("initdb", path=path) or pytest.skip("needs initdb: install postgresql")
        self._program, self.port = Path(initdb).with_name("postgres"), free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="r2monitor-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ["--no-sync", "--auth=scram-sha-256", "--pwfile=password", "--username=test", "--no-locale"]
        subprocess.run(
            [initdb, *options, "-E", "UTF8", "data"],
            cwd=self._folder,
            user=self._user,
            check=True,
            capture_output=True,
        )
        self.up()

    def url(self, name):
        return f"postgresql+psycopg://test:{_ESCAPED_PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _answers(self):
        with (
            suppress(sa.exc.OperationalError),
            sa.create_engine(self.url("postgres"), poolclass=sa.NullPool).connect(),
        ):
            return True

    def up(self):
        self._process = subprocess.Popen(
            [self._program, "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""],
            cwd=self._folder,
            user=self._user,
            stderr=subprocess.DEVNULL,
        )
        eventually(self._answers)

    def down(self):
        self._process.send_signal(signal.SIGINT)  # which ends its connections at once
        self._process.wait()

    def close(self):
        self.down()
        shutil.rmtree(self._folder)


class Database:
    def __init__(self, url):
        self.url, self.engine = url, sa.create_engine(url, poolclass=sa.NullPool)

    def run(self, statement):
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql(statement)

    def insert(self, table, rows):
        """In one transaction."""
        names = list({name: 0 for row in rows for name in row})
        statement = f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})"
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), [dict.fromkeys(names) | row for row in rows])

    def source(self, query, cursor, **settings):
        return {"type": "sql", "url": self.url, "query": query, "cursor": cursor, "every": "50ms", **settings}


class Sqlite(Database):
    serial = "INTEGER PRIMARY KEY"

    def __init__(self, folder):
        super().__init__(f"sqlite:///{folder}/test.db")
        self.run("PRAGMA journal_mode = WAL")


class Postgres(Database):
    """A new database on the server."""

    serial = "SERIAL"

    def __init__(self, server):
        self.server, name = server, f"test{next(_NUMBERS)}"
        Database(server.url("postgres")).run(f"CREATE DATABASE {name}")
        super().__init__(server.url(name))
