"""Restores and password changes, run with the very commands that orgform hands to Coolify."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from coolify_host import Host
from docker_host import serve
from storage import SECRET, Storage
from support import ROOT, Tally, expect, free_port

PLATFORM = """\
version: 1
name: demo
coolify: { url: "https://coolify.example", server: main }
"""
ORG = """\
databases:
  main: {{ engine: {engine}, backup: {backup} }}
apps:
  web: {{ image: "demo/web:1", env: {{ URL: "${{databases.main.url}}" }} }}
"""


@dataclass
class Data:
    engine: str
    fill: str
    damage: str
    read: str


ROWS = """
CREATE TABLE people (id serial PRIMARY KEY, name text);
CREATE TABLE orders (id serial PRIMARY KEY, person {key}, note text, FOREIGN KEY (person) REFERENCES people (id));
INSERT INTO people (name) VALUES ('O''Neil; é 😀'), (NULL), ('two
lines');
INSERT INTO orders (person, note) VALUES (1, 'first'), (3, '$HOME');
CREATE VIEW named AS SELECT name FROM people;
"""
DAMAGE = """
UPDATE people SET name = 'damaged';
DELETE FROM orders WHERE id = 1;
ALTER TABLE orders ADD COLUMN vat int;
CREATE TABLE later (person {key}, FOREIGN KEY (person) REFERENCES people (id));
INSERT INTO later VALUES (2);
"""
READ = """
SELECT * FROM people ORDER BY id; SELECT * FROM orders ORDER BY id; SELECT count(*) FROM named;
SELECT table_name FROM information_schema.tables WHERE table_schema IN ('public', 'default') ORDER BY 1;
"""


def tables(engine: str, key: str) -> Data:
    return Data(engine, ROWS.format(key=key), DAMAGE.format(key=key), READ)


SHOP = "const shop = db.getSiblingDB('shop');"
ALL_DATA = [
    tables("postgres", "int"),
    tables("mariadb", "bigint unsigned"),
    tables("mysql", "bigint unsigned"),
    Data(
        "mongodb",
        SHOP + "shop.people.insertMany([{_id: 1, name: 'é 😀'}, {_id: 2}]); shop.people.createIndex({name: 1})",
        SHOP + "shop.people.updateMany({}, {$set: {name: 'damaged'}}); shop.later.insertOne({_id: 1})",
        SHOP
        + "print(EJSON.stringify([shop.getCollectionNames().sort(), shop.people.getIndexes()]));"
        + "print(EJSON.stringify(shop.people.find().toArray()))",
    ),
]


class Tenants(Host):
    """The dumps of acme go to S3, and those of globex stay on the server."""

    def __init__(self, storage: Storage, data: Data, cleanup: ExitStack) -> None:
        backups = {"acme": "{ schedule: daily, storage: offsite }", "globex": "{ schedule: daily }"}
        files = {f"orgs/{org}.yaml": ORG.format(engine=data.engine, backup=backup) for org, backup in backups.items()}
        super().__init__(cleanup, storage, files | {"platform.yaml": PLATFORM})
        self.data = data
        self.converge()
        self.sql("acme", data.fill)
        self.good = self.rows("acme")
        self.run("backup acme main", says="offsite")
        self.good_dump = self.dumps[-1]

    def url(self, org: str) -> str:
        return str(self.container(f"demo-{org}-web")["env"]["URL"])

    def sql(self, org: str, text: str) -> list[str]:
        return self.engine(org).sql(self.url(org), text)

    def rows(self, org: str) -> list[str]:
        return self.sql(org, self.data.read)

    def damage(self, org: str) -> list[str]:
        self.sql(org, self.data.damage)
        damaged = self.rows(org)
        assert "damaged" in str(damaged) and "😀" in str(self.good), (damaged, self.good)
        return damaged

    def restore(self, args: str, code: int = 0, says: str = "") -> None:
        self.run(f"restore {args} --yes --allow-data-loss", code, says)


def a_restore_from_s3_gives_equal_rows_and_can_be_undone(host: Tenants) -> None:
    damaged = host.damage("acme")
    host.local(host.good_dump).unlink()
    host.restore("acme main")
    expect(host.rows("acme"), host.good)
    host.restore(f"acme main --file {host.dumps[-1]}")
    expect(host.rows("acme"), damaged)
    host.restore("acme main")
    expect(host.rows("acme"), host.good)
    expect(list(host.local("data/coolify/backups/orgform").glob("*/*")), [])


def a_new_password_works_and_the_old_one_does_not(host: Tenants) -> None:
    old = host.url("acme")
    host.run("rotate acme databases.main --yes")
    host.engine("acme").assert_refuses(old)
    expect(host.rows("acme"), host.good)
    changes = [task for task in host.knob("task_runs") if "NEW_PASSWORD" in task["env"]]
    expect(host.execute(changes[-1] | {"resource": "after-a-lost-reply"})[0], 0)
    expect(host.rows("acme"), host.good)


def a_dump_from_before_the_rotation_leaves_the_new_password(host: Tenants) -> None:
    host.damage("acme")
    host.restore("acme main")
    expect(host.rows("acme"), host.good)


def one_orgs_dump_goes_into_another(host: Tenants) -> None:
    host.restore("globex main --from acme")
    expect(host.rows("globex"), host.good)


def a_dump_on_the_server_is_restored(host: Tenants) -> None:
    host.run("backup globex main")
    host.damage("globex")
    host.restore("globex main")
    expect(host.rows("globex"), host.good)


def a_dump_that_is_cut_short_or_out_of_reach_changes_nothing(host: Tenants) -> None:
    host.run("backup acme main")
    path = host.dumps[-1]
    whole, damaged = host.local(path).read_bytes(), host.damage("acme")
    host.set_storage("a-wrong-secret")
    host.restore("acme main", 1, says="403")
    host.set_storage(SECRET)
    host.storage.put(path, whole[:-60])
    host.restore("acme main", 1, says="the data is as it was")
    host.converge()
    expect(host.rows("acme"), damaged)


def a_move_to_another_server_brings_the_latest_rows(host: Tenants) -> None:
    before, old = host.rows("acme"), host.engine("acme")
    host.vendor("POST", "/_sandbox/seed", {"servers": ["second"]})
    host.edit("orgs/acme.yaml", "databases:", "server: second\ndatabases:")
    host.converge()
    assert host.engine("acme") is not old, "the database has not moved"
    expect(host.rows("acme"), before)


def a_task_that_coolify_repeats_runs_its_command_once(host: Host) -> None:
    host.run("apply --yes", 1, says="| it's broken")
    (task,) = host.knob("task_runs")
    expect(host.execute(task), (3, "it's broken\norgform: exit 3\n"))
    expect(host.local(f"containers/{task['resource']}/runs").read_text(), "once\n")


def a_moves_check_passes_only_on_the_right_answer(host: Host) -> None:
    script = (ROOT / "src/providers/coolify/scripts/verify.sh").read_text()
    port = serve(host.cleanup, ("127.0.0.1", 0), lambda request: [request.headers["host"], request.path])

    def check(port: int, contains: str) -> tuple[int, str]:
        env = {"URL": f"http://127.0.0.1:{port}/up[1]", "HOST": "a.example", "SECONDS": "0", "CONTAINS": contains}
        env = {f"VERIFY_{name}": value for name, value in env.items()}
        return host.execute({"resource": "check", "image": "curl", "mounts": {}, "command": script, "env": env})

    expect(check(port, '"a.example", "/up[1]"'), (0, ""))
    expect(check(port, "a*e"), (1, "it answers HTTP 200 without the text of verify.contains\n"))
    expect(check(free_port(), ""), (1, "it does not answer\n"))


JOB = """jobs: { migrate: { image: "alpine:3.22", command: "echo once >>runs; echo \\"it's broken\\" >&2; exit 3" } }"""
CASES = [
    a_restore_from_s3_gives_equal_rows_and_can_be_undone,
    a_new_password_works_and_the_old_one_does_not,
    a_dump_from_before_the_rotation_leaves_the_new_password,
    one_orgs_dump_goes_into_another,
    a_dump_on_the_server_is_restored,
    a_dump_that_is_cut_short_or_out_of_reach_changes_nothing,
    a_move_to_another_server_brings_the_latest_rows,
]

if __name__ == "__main__":
    tally = Tally()
    with ExitStack() as running:
        storage = Storage(running)
        files = {"platform.yaml": PLATFORM + JOB}
        scripts = [a_task_that_coolify_repeats_runs_its_command_once, a_moves_check_passes_only_on_the_right_answer]
        tally.each(scripts, lambda cleanup: Host(cleanup, storage, files))
        for data in ALL_DATA:
            print(data.engine, flush=True)
            tally.together(CASES, partial(Tenants, storage, data))
    tally.close()
