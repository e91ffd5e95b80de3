"""SQLite, and a real PostgreSQL on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from pathlib import Path

import sqlalchemy as sa

from tests.support.programs import free_port, program

PASSWORD = "s3cret-pg"


class Database:
    def __init__(self, url):
        self.url = url
        own = url.replace("postgresql:", "postgresql+psycopg:")
        options = {} if own == url else {"client_encoding": "utf8"}
        self.engine = sa.create_engine(own, poolclass=sa.NullPool, connect_args=options)

    def run(self, statement, values=None):
        with self.engine.begin() as connection:
            connection.execute(sa.text(statement), values)


class Postgres:
    def __enter__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), reverse=True)
        self._programs = Path(program(*debian, "pg_ctl") if debian else program("pg_ctl")).parent
        self._folder, self.port = Path(tempfile.mkdtemp()), free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # it will not run as root
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._call(
            "initdb", "-N", "-U", "test", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8"
        )
        return self.start()

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self._call("pg_ctl", "start", "-w", "-l", "log", "-o", options)
        return self

    def stop(self):
        self._call("pg_ctl", "stop", "-w", "-m", "fast")

    def new_database(self, options=""):
        base, name = f"postgresql://test:{PASSWORD}@127.0.0.1:{self.port}/", f"d{uuid.uuid4().hex}"
        with Database(base + "postgres").engine.connect() as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            connection.execute(sa.text(f"CREATE DATABASE {name} {options}"))
        return Database(base + name)

    def _call(self, name, *arguments):
        command = [self._programs / name, *arguments, "-D", "data"]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True)
        assert done.returncode == 0, done.stderr
