"""Real database servers, each set up as its official image does it, and dumped as Coolify does it."""

import os
import pwd
import shutil
import signal
import subprocess
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

from support import ROOT, Json, await_server, finish, free_port, scratch, spawn

JUDGES = ROOT / "target/judges"


class Engine(ABC):
    """`row` is the database as Coolify's API gives it."""

    REFUSAL: str
    # What the programs of its image need to be found.
    env: dict[str, str]

    def __init__(self, cleanup: ExitStack, row: Json) -> None:
        self.cleanup, self.folder, self.port = cleanup, scratch(cleanup), free_port()
        self.log = self.folder / "log"
        self.start(row, urlsplit(row["internal_db_url"]))

    @abstractmethod
    def start(self, row: Json, login: SplitResult) -> None: ...

    @abstractmethod
    def client(self, url: str) -> list[object]:
        """Signs in with a delivered URL, in which only the address is changed, and reads statements."""

    @abstractmethod
    def dumper(self, row: Json) -> list[object]: ...

    def here(self, url: str) -> str:
        parts = urlsplit(url)
        return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self.port}").geturl()

    def run(self, command: list[object], **more: object) -> subprocess.Popen[str]:
        return spawn(command, self.folder, self.env | {"HOME": str(self.folder)}, **more)

    def serve(self, command: list[object], ready: str, stop: signal.Signals = signal.SIGKILL, **more: object) -> None:
        with self.log.open("w") as sink:
            server = self.cleanup.enter_context(self.run(command, stdout=sink, stderr=sink, **more))
        self.cleanup.callback(server.send_signal, stop)
        await_server(server, self.log, lambda: ready in self.log.read_text())

    def sql(self, url: str, text: str, code: int = 0, says: str = "") -> list[str]:
        return finish(self.run(self.client(url), stdin=subprocess.PIPE), code, says, text).splitlines()

    def assert_refuses(self, url: str) -> None:
        process = self.run(self.client(url))
        said = "".join(process.communicate())
        assert process.returncode != 0 and self.REFUSAL in said, f"the login still works\n{said}"

    def dump(self, row: Json, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        # It goes through a pipe, as it does from `docker exec`.
        command = [str(word) for word in self.dumper(row)]
        file.write_bytes(subprocess.run(command, env=self.env, capture_output=True, check=True).stdout)


class Postgres(Engine):
    REFUSAL = "password authentication failed"
    env = {"PATH": f"{JUDGES}/postgresql/bin"}

    def start(self, row: Json, login: SplitResult) -> None:
        prefix = JUDGES / "postgresql"
        account: dict[str, Any] = {}
        if os.geteuid() == 0:
            # Postgres refuses to run as root, and another user may be unable to reach the checkout.
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            prefix = shutil.copytree(prefix, self.folder / "server", symlinks=True)
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
        (self.folder / "password").write_text(str(login.password))
        initdb = [prefix / "bin/initdb", "--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256"]
        finish(self.run([*initdb, "--pwfile=password", f"--username={login.username}", "data"], **account))
        command = [prefix / "bin/postgres", "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]
        # A fast shutdown, in which the server ends its own children.
        self.serve(command, "ready to accept connections", signal.SIGINT, **account)

    def client(self, url: str) -> list[object]:
        return ["psql", "-XqAtw", "-vON_ERROR_STOP=1", "-vVERBOSITY=sqlstate", self.here(url)]

    def dumper(self, row: Json) -> list[object]:
        return ["pg_dump", "--format=custom", "--no-acl", "--no-owner", self.here(row["internal_db_url"])]


class MySql(Engine):
    REFUSAL = "Access denied"
    NAME, DUMPER = "mysql", "mysqldump"
    env = {"PATH": f"{JUDGES}/mysql/bin"}

    def initialise(self, flags: list[object]) -> list[object]:
        """Gives the command that starts the server."""
        finish(self.run(["mysqld", "--no-defaults", *flags, "--initialize-insecure"]))
        return ["mysqld", "--no-defaults", "--mysqlx=OFF"]

    def start(self, row: Json, login: SplitResult) -> None:
        root, name = row[f"{self.NAME}_root_password"], login.path.removeprefix("/")
        (self.folder / "init.sql").write_text(
            f"CREATE USER root@'%' IDENTIFIED BY '{root}';\n"
            "GRANT ALL ON *.* TO root@'%' WITH GRANT OPTION;\n"
            f"CREATE DATABASE `{name}`;\n"
            f"CREATE USER `{login.username}`@'%' IDENTIFIED BY '{login.password}';\n"
            f"GRANT ALL ON `{name}`.* TO `{login.username}`@'%';\n"
        )
        flags: list[object] = [f"--datadir={self.folder}/data", f"--user={pwd.getpwuid(os.geteuid()).pw_name}"]
        flags += ["--skip-name-resolve", "--innodb-use-native-aio=OFF", "--character-set-server=utf8mb4"]
        where = ["--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self.folder}/socket"]
        command = [*self.initialise(flags), *flags, *where, f"--init-file={self.folder}/init.sql"]
        self.serve(command, "ready for connections")

    def address(self) -> list[object]:
        return ["--no-defaults", "--protocol=tcp", "--host=127.0.0.1", f"--port={self.port}"]

    def client(self, url: str) -> list[object]:
        login = urlsplit(url)
        flags = ["--batch", "--skip-column-names", "--default-character-set=utf8mb4"]
        return [self.NAME, *self.address(), *flags, f"-u{login.username}", f"-p{login.password}", login.path[1:]]

    def dumper(self, row: Json) -> list[object]:
        root = row[f"{self.NAME}_root_password"]
        return [self.DUMPER, *self.address(), "-u", "root", f"-p{root}", row[f"{self.NAME}_database"]]


class MariaDb(MySql):
    NAME, DUMPER = "mariadb", "mariadb-dump"
    BASE = JUDGES / "mariadb/usr"
    env = {
        "PATH": f"{BASE}/bin:{BASE}/sbin:/usr/bin:/bin",
        "LD_LIBRARY_PATH": ":".join(map(str, (JUDGES / "mariadb").glob("**/lib/*-linux-gnu"))),
    }

    def initialise(self, flags: list[object]) -> list[object]:
        based = ["--no-defaults", f"--basedir={self.BASE}"]
        finish(self.run(["mariadb-install-db", *based, *flags, "--skip-test-db"]))
        return ["mariadbd", *based]


class MongoDb(Engine):
    REFUSAL = "Authentication failed"
    env = {"PATH": f"{JUDGES}/mongodb/bin:{JUDGES}/mongosh/node_modules/.bin:{os.environ['PATH']}"}

    def start(self, row: Json, login: SplitResult) -> None:
        (self.folder / "data").mkdir()
        # The shell would otherwise report to its makers, and look for a newer version.
        settings = self.folder / ".mongodb/mongosh"
        settings.mkdir(parents=True)
        (settings / "config").write_text('{"enableTelemetry": false, "updateURL": "", "snippetIndexSourceURLs": ""}')
        command = ["mongod", "--dbpath=data", "--bind_ip=127.0.0.1", f"--port={self.port}", "--auth", "--nounixsocket"]
        self.serve(command, "Waiting for connections")
        user = f"db.createUser({{user: '{login.username}', pwd: '{login.password}', roles: ['root']}})"
        finish(self.run(["mongosh", "--quiet", f"mongodb://127.0.0.1:{self.port}/admin", "--eval", user]))

    def client(self, url: str) -> list[object]:
        return ["mongosh", "--quiet", self.here(url), "--file", "/dev/stdin"]

    def dumper(self, row: Json) -> list[object]:
        return [
            "mongodump",
            "--authenticationDatabase=admin",
            f"--uri={self.here(row['internal_db_url'])}",
            "--gzip",
            "--archive",
        ]


ENGINES: dict[str, type[Engine]] = {
    "standalone-postgresql": Postgres,
    "standalone-mysql": MySql,
    "standalone-mariadb": MariaDb,
    "standalone-mongodb": MongoDb,
}
