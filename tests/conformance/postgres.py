"""A real PostgreSQL runs the `runtime_role` scripts, as orgform delivered them to the sandbox's Coolify.

Usage: postgres.py PREFIX, where PREFIX/bin holds the server.
"""

import hashlib
import os
import pwd
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from support import Json, Project, Tally, await_server, eventually, expect, finish, free_port, scratch, spawn

PLATFORM = """\
version: 1
name: demo
coolify: { url: "https://coolify.example", server: main }
databases:
  main: { engine: postgres, runtime_role: true }
apps:
  web:
    image: demo/web:1
    port: 3000
    env:
      OWNER_URL: ${databases.main.url}
      RUNTIME_URL: ${databases.main.runtime_url}
"""
BEFORE = """\
CREATE TABLE old (id serial PRIMARY KEY, note text);
CREATE SCHEMA "Old Schema";
CREATE TABLE "Old Schema".old (id serial PRIMARY KEY, note text);
-- The default before Postgres 15.
GRANT CREATE ON SCHEMA public TO PUBLIC;
"""
LATER = """\
CREATE TABLE new (id serial PRIMARY KEY, note text);
CREATE SCHEMA later;
CREATE TABLE later.new (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
CREATE SEQUENCE later.tickets;
"""
SCHEMA_CHANGES = [
    "CREATE TABLE mine (id int)",
    "CREATE TABLE later.mine (id int)",
    "CREATE SCHEMA mine",
    "CREATE SEQUENCE mine",
    "CREATE VIEW mine AS SELECT 1",
    "CREATE FUNCTION mine() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    "CREATE INDEX ON new (note)",
    "CREATE TRIGGER mine BEFORE UPDATE ON new FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()",
    "ALTER TABLE old ADD COLUMN more text",
    "ALTER TABLE new RENAME TO mine",
    "ALTER SEQUENCE later.tickets RESTART",
    "TRUNCATE old",
    "TRUNCATE later.new",
    "DROP TABLE new",
    "DROP SCHEMA later CASCADE",
    "CREATE DATABASE mine",
    "CREATE ROLE mine",
    "SET ROLE postgres",
]


class Database:
    """A server that was set up as the official image does it, with some tables older than the script."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.project = project = Project(cleanup)
        project.write("platform.yaml", PLATFORM)
        project.use_sandbox_mode()
        project.converge()
        env = project.container("demo-web")["env"]
        self.owner, self.runtime = env["OWNER_URL"], env["RUNTIME_URL"]
        files = project.container("demo-main")["files"]
        (self.script,) = [text for path, text in files.items() if path.startswith("/docker-entrypoint-initdb.d/")]

        self.folder = scratch(cleanup)
        self.log = self.folder / "log"
        self.port = free_port()
        self.prefix = Path(sys.argv[1])
        self.start(cleanup)
        self.sql(self.owner, BEFORE)
        self.sql(self.owner, self.script)
        self.sql(self.owner, LATER)

    def start(self, cleanup: ExitStack) -> None:
        prefix = self.prefix
        account: dict[str, Any] = {}
        if os.geteuid() == 0:
            # Postgres refuses to run as root, and another user may be unable to reach the checkout.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            prefix = shutil.copytree(prefix, self.folder / "server", symlinks=True)
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        owner = urlsplit(self.owner)
        (self.folder / "password").write_text(owner.password)
        initdb = [prefix / "bin/initdb", "--no-sync", "--no-locale", "--auth=scram-sha-256", "--pwfile=password"]
        finish(spawn([*initdb, f"--username={owner.username}", "data"], self.folder, {}, **account))
        command = [prefix / "bin/postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        with self.log.open("w") as sink:
            server = cleanup.enter_context(spawn(command, self.folder, {}, stdout=sink, stderr=sink, **account))
        # A fast shutdown, in which the server ends its own children.
        cleanup.callback(server.send_signal, signal.SIGINT)
        await_server(server, self.log, lambda: "ready to accept connections" in self.log.read_text())

    def session(self, url: str, *flags: str) -> subprocess.Popen[str]:
        """Signs in with a delivered URL, in which only the address is changed."""
        parts = urlsplit(url)
        here = parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self.port}").geturl()
        psql = [self.prefix / "bin/psql", "-XqAtw", *flags, "-vVERBOSITY=sqlstate", here]
        return spawn(psql, self.folder, {}, stdin=subprocess.PIPE)

    def sql(self, url: str, text: str, code: int = 0, says: str = "") -> list[str]:
        return finish(self.session(url, "-vON_ERROR_STOP=1"), code, says, text).splitlines()

    def drop(self) -> bool:
        """Runs the removal as its `docker exec` does, going on after errors. True if the receipt is new in the log."""
        (script,) = [file["content"] for file in self.files()]
        before = len(self.log.read_text())
        finish(self.session(self.owner), stdin=script)
        (receipt,) = re.findall(r"is dropped', '(\w+)'", script)
        return f"runtime role {receipt} is dropped" in self.log.read_text()[before:]

    def files(self) -> list[Json]:
        (database,) = self.project.vendor("GET", "/api/v1/databases")
        return list(self.project.vendor("GET", f"/api/v1/databases/{database['uuid']}/storages")["file_storages"])

    def assert_reads_and_writes(self, table: str) -> None:
        statements = f"""
            INSERT INTO {table} (note) VALUES ('one'), ('two');
            UPDATE {table} SET note = 'three' WHERE note = 'two';
            SELECT note FROM {table} ORDER BY id;
            DELETE FROM {table};
            SELECT count(*) FROM {table};
        """
        expect(self.sql(self.runtime, statements), ["one", "three", "0"])


def the_delivered_url_signs_in_as_runtime(database: Database) -> None:
    expect(database.sql(database.runtime, "SELECT current_user"), ["runtime"])
    database.sql(database.runtime.replace("@", "x@"), "SELECT 1", 2, says="password authentication failed")


def the_log_has_the_receipt_and_no_password(database: Database) -> None:
    password = str(urlsplit(database.runtime).password)
    log = database.log.read_text()
    assert f"runtime role {hashlib.sha256(password.encode()).hexdigest()[:12]} is ready" in log, log
    assert password not in log, "the password is in the log"


def it_reads_and_writes_tables_that_were_there(database: Database) -> None:
    database.assert_reads_and_writes("old")
    database.assert_reads_and_writes('"Old Schema".old')


def it_reads_and_writes_tables_and_sequences_made_later(database: Database) -> None:
    database.assert_reads_and_writes("new")
    database.assert_reads_and_writes("later.new")
    expect(database.sql(database.runtime, "SELECT nextval('later.tickets'), currval('later.tickets')"), ["1|1"])


def it_cannot_change_the_schema(database: Database) -> None:
    insufficient_privilege = "42501"
    for statement in SCHEMA_CHANGES:
        try:
            database.sql(database.runtime, statement, 3, says=insufficient_privilege)
        except AssertionError as error:
            raise AssertionError(f"{statement} was not refused") from error


def the_script_can_run_again(database: Database) -> None:
    database.sql(database.owner, database.script)
    database.assert_reads_and_writes("later.new")
    it_cannot_change_the_schema(database)


def turning_it_off_is_blocked_while_the_login_works(database: Database) -> None:
    project = database.project
    project.edit("platform.yaml", ", runtime_role: true", "")
    project.edit("platform.yaml", "      RUNTIME_URL: ${databases.main.runtime_url}\n", "")
    for command in ["apply --yes", "plan"]:
        project.run(command, 3, says="/orgform/drop-runtime-role.sql")
    expect(database.sql(database.runtime, "SELECT current_user"), ["runtime"])


def a_removal_that_fails_locks_the_login_and_gives_no_receipt(database: Database) -> None:
    elsewhere = urlsplit(database.owner)._replace(path="/other").geturl()
    database.sql(database.owner, "CREATE DATABASE other")
    database.sql(elsewhere, "CREATE TABLE theirs (); GRANT SELECT ON theirs TO runtime")
    expect(database.drop(), False)
    database.sql(database.runtime, "SELECT 1", 2, says="password authentication failed")
    database.sql(database.owner, "DROP DATABASE other")
    database.sql(database.owner, database.script)


def the_removal_ends_the_login_and_its_sessions_and_keeps_the_data(database: Database) -> None:
    database.sql(database.runtime, "INSERT INTO new (note) VALUES ('kept'); SELECT lo_from_bytea(4242, 'large')")
    with database.session(database.runtime) as lingering:
        assert lingering.stdin is not None
        print("CREATE TEMP TABLE scrap (); SELECT pg_sleep(600);", file=lingering.stdin, flush=True)
        asleep = "SELECT FROM pg_stat_activity WHERE usename = 'runtime' AND wait_event = 'PgSleep'"
        eventually("the session", lambda: database.sql(database.owner, f"SELECT EXISTS ({asleep})") == ["t"])
        dropped = database.drop()
        finish(lingering, 2, says="57P01")
    expect([dropped, database.drop()], [True, True])
    database.sql(database.runtime, "SELECT 1", 2, says="password authentication failed")
    left = "SELECT note, encode(lo_get(4242), 'escape'), to_regrole('runtime') IS NULL FROM new"
    expect(database.sql(database.owner, left), ["kept|large|t"])

    database.project.vendor("POST", "/_sandbox/coolify/run_sql", {"name": "demo-main", "path": "drop-runtime-role.sql"})
    database.project.converge()
    expect(database.files(), [])


if __name__ == "__main__":
    tally = Tally()
    cases = [
        the_delivered_url_signs_in_as_runtime,
        the_log_has_the_receipt_and_no_password,
        it_reads_and_writes_tables_that_were_there,
        it_reads_and_writes_tables_and_sequences_made_later,
        it_cannot_change_the_schema,
        the_script_can_run_again,
        turning_it_off_is_blocked_while_the_login_works,
        a_removal_that_fails_locks_the_login_and_gives_no_receipt,
        the_removal_ends_the_login_and_its_sessions_and_keeps_the_data,
    ]
    tally.together(cases, Database)
    tally.close()
