"""The server beneath the sandbox's Coolify: it really runs the tasks and takes the dumps that Coolify is asked for.

There is no Docker here. A task's command and variables are taken as they are, except that the database's address
and the mounted folders become local ones. BusyBox is the shell and the tools of an Alpine image.
"""

import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from engines import ENGINES, JUDGES, Engine
from storage import KEY, SECRET, Storage
from support import BINARY, PATIENCE, Json, Project, finish, scratch, spawn


class Host(Project):
    def __init__(self, cleanup: ExitStack, storage: Storage, files: dict[str, str]) -> None:
        super().__init__(cleanup)
        self.storage, self.disk, self.busybox = storage, scratch(cleanup), scratch(cleanup)
        self.engines: dict[str, Engine] = {}
        self.dumps: list[str] = []
        finish(spawn([JUDGES / "busybox/bin/busybox", "--install", "-s", self.busybox], self.disk, {}))
        for name, text in files.items():
            self.write(name, text)
        self.use_sandbox_mode()
        self.vendor("POST", "/_sandbox/seed", {"s3_storages": ["offsite"]})
        self.set_storage(SECRET)
        self.knob("hold_tasks")

    def knob(self, action: str, **body: object) -> Json:
        return self.vendor("POST", f"/_sandbox/coolify/{action}", body)

    def set_storage(self, secret: str) -> None:
        self.knob("set_storage", name="offsite", endpoint=self.storage.url, key=KEY, secret=secret)

    def engine(self, scope: str) -> Engine:
        return self.engines[self.ids(scope)["coolify.database/main"]]

    def run(self, args: str, code: int = 0, says: str = "") -> str:
        """A command that asks is run one step at a time, so that at most one task is running."""
        with tempfile.TemporaryFile("w+") as said:
            process = self.launch(
                [BINARY, *(args + " --parallel 1" * ("--yes" in args)).split()], stdout=said, stderr=said
            )
            deadline = time.monotonic() + PATIENCE
            while self.work(process.poll() is None):
                assert time.monotonic() < deadline, f"`{args}` does not end"
                time.sleep(0.02)
            said.seek(0)
            text = said.read()
        assert process.returncode == code and says in text, f"`{args}` gave {process.returncode}\n{text}"
        return text

    def work(self, is_going: bool) -> bool:
        """A dump that was asked for before a task is taken before that task runs."""
        tasks = [task for task in self.knob("task_runs") if task["status"] == "running"]
        for row in self.vendor("GET", "/api/v1/databases"):
            if row["uuid"] not in self.engines:
                self.engines[row["uuid"]] = ENGINES[row["database_type"]](self.cleanup, row)
            self.take_dumps(row)
        for task in tasks:
            status, output = self.execute(task)
            self.knob("finish_tasks", status=status, output=output)
        return is_going

    def take_dumps(self, row: Json) -> None:
        for schedule in self.vendor("GET", f"/api/v1/databases/{row['uuid']}/backups"):
            for path in {dump["filename"] for dump in schedule["executions"]} - set(self.dumps):
                self.dumps.append(path)
                self.engines[row["uuid"]].dump(row, self.local(path))
                if schedule["save_s3"]:
                    self.storage.put(path, self.local(path).read_bytes())

    def local(self, path: str) -> Path:
        return self.disk / path.removeprefix("/")

    def execute(self, task: Json) -> tuple[int, str]:
        container = self.local(f"containers/{task['resource']}")
        container.mkdir(parents=True, exist_ok=True)
        tools = str(self.busybox) if "alpine" in task["image"] else "/usr/bin:/bin"
        env = task["env"] | {"PATH": tools, "TMPDIR": str(container), "HOME": str(container)}
        for inside, outside in task["mounts"].items():
            self.local(outside).mkdir(parents=True, exist_ok=True)
            for name, value in env.items():
                if value.startswith(f"{inside}/"):
                    env[name] = f"{self.local(outside)}{value.removeprefix(inside)}"
        if engine := self.engines.get(env.get("DB_HOST")):
            env |= engine.env | {"DB_HOST": "127.0.0.1", "DB_PORT": str(engine.port), "HOME": str(engine.folder)}
            env["PATH"] += f":{tools}"
        process = spawn(["sh", "-c", task["command"]], container, env, stderr=subprocess.STDOUT)
        output, _ = process.communicate(timeout=PATIENCE)
        return process.returncode, output
