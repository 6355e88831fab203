"""A real PostgreSQL judges `runtime_role`, through the commands that orgform hands to Coolify."""

import subprocess
from contextlib import ExitStack
from urllib.parse import urlsplit

from coolify_host import Host
from storage import Storage
from support import Tally, eventually, expect, finish

ORG = """\
databases:
  main: { engine: postgres }
apps:
  web: { image: "demo/web:1", env: { URL: "${databases.main.url}" } }
"""
WITH_ROLE = ORG.replace("postgres }", "postgres, runtime_role: true }").replace(".url", ".runtime_url")
PLATFORM = """\
version: 1
name: demo
coolify: { url: "https://coolify.example", server: main }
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


class Database(Host):
    """It has some tables that are older than the login, and some that are newer."""

    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup, Storage(cleanup), {"platform.yaml": PLATFORM, "orgs/acme.yaml": ORG})
        self.converge()
        self.server = self.engine("acme")
        self.sql = self.server.sql
        self.sql(self.owner, BEFORE)
        self.write("orgs/acme.yaml", WITH_ROLE)
        self.converge()
        self.sql(self.owner, LATER)

    @property
    def owner(self) -> str:
        return self.output("acme", "databases.main.url")

    @property
    def runtime(self) -> str:
        return str(self.container("demo-acme-web")["env"]["URL"])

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


def a_restore_grants_its_rights_again(database: Database) -> None:
    database.run("backup acme main")
    database.run("restore acme main --yes --allow-data-loss")
    database.sql(database.owner, "CREATE TABLE newest (id serial PRIMARY KEY, note text)")
    for table in ["old", '"Old Schema".old', "later.new", "newest"]:
        database.assert_reads_and_writes(table)
    it_cannot_change_the_schema(database)


def a_rotation_changes_both_passwords_and_logs_none(database: Database) -> None:
    old = [database.owner, database.runtime]
    database.run("rotate acme databases.main --yes")
    for url in old:
        database.server.assert_refuses(url)
    database.assert_reads_and_writes("later.new")
    expect(database.sql(database.owner, "SELECT current_user"), ["postgres"])
    log = database.server.log.read_text()
    assert all(str(urlsplit(url).password) not in log for url in [*old, database.owner, database.runtime]), log


def the_removal_ends_the_login_and_its_sessions_and_keeps_the_data(database: Database) -> None:
    runtime, owner = database.runtime, database.owner
    database.sql(runtime, "INSERT INTO new (note) VALUES ('kept'); SELECT lo_from_bytea(4242, 'large')")
    database.sql(owner, "CREATE DATABASE other")
    elsewhere = urlsplit(owner)._replace(path="/other").geturl()
    database.sql(elsewhere, "CREATE TABLE theirs (); GRANT SELECT ON theirs TO runtime")
    with database.server.run(database.server.client(runtime), stdin=subprocess.PIPE) as lingering:
        print("CREATE TEMP TABLE scrap (); SELECT pg_sleep(600);", file=lingering.stdin, flush=True)
        asleep = "SELECT FROM pg_stat_activity WHERE usename = 'runtime' AND wait_event = 'PgSleep'"
        eventually("the session", lambda: database.sql(owner, f"SELECT EXISTS ({asleep})") == ["t"])
        database.write("orgs/acme.yaml", ORG)
        # A right in another database keeps the role from being dropped, but nobody can use it any more.
        database.run("apply --yes", 1, says="cannot be dropped")
        finish(lingering, 2, says="57P01")
    database.server.assert_refuses(runtime)
    database.sql(owner, "DROP DATABASE other")
    database.converge()
    left = "SELECT note, encode(lo_get(4242), 'escape'), to_regrole('runtime') IS NULL FROM new"
    expect(database.sql(owner, left), ["kept|large|t"])


if __name__ == "__main__":
    tally = Tally()
    cases = [
        the_delivered_url_signs_in_as_runtime,
        it_reads_and_writes_tables_that_were_there,
        it_reads_and_writes_tables_and_sequences_made_later,
        it_cannot_change_the_schema,
        a_restore_grants_its_rights_again,
        a_rotation_changes_both_passwords_and_logs_none,
        the_removal_ends_the_login_and_its_sessions_and_keeps_the_data,
    ]
    tally.together(cases, Database)
    tally.close()
