"""Runs one command and says what it cost."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Protocol

ROOT = Path(__file__).resolve().parent.parent
LATENCY = 0.050


class Failed(Exception):
    """A run did not do its work, so its figures would mean nothing."""


class Server(Protocol):
    def count(self) -> int:
        """How many requests it has had."""


@dataclass(frozen=True)
class Cost:
    """Seconds and MiB. `memory` is that of the largest process, and `written` is what went to disk."""

    wall: float
    cpu: float
    memory: float
    written: float
    requests: float
    runs: int = 1


def median(costs: Iterable[Cost]) -> Cost:
    columns = list(zip(*map(astuple, costs), strict=True))
    return Cost(*map(statistics.median, columns[:-1]), runs=len(columns[-1]))


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what}: expected {wanted}, found {found}")


@dataclass(frozen=True)
class Tool:
    """A program at work in one folder against one server."""

    command: Sequence[str | Path]
    folder: Path
    settings: dict[str, str]
    server: Server

    def environment(self) -> dict[str, str]:
        """Nothing is inherited, so no credential or proxy of the user's can lead off the machine."""
        closed = {"AWS_EC2_METADATA_DISABLED": "true", "ORGFORM_REGISTRIES": "off"}
        return {"HOME": str(self.folder), "PATH": "/usr/bin:/bin", **closed, **self.settings}

    def run(self, arguments: str, code: int = 0, says: str = "") -> Cost:
        return self.capture(arguments, code, says)[0]

    def capture(self, arguments: str, code: int = 0, says: str = "") -> tuple[Cost, str]:
        """The cost and stdout of a run that must end with this exit code and print this text."""
        before = self.server.count()
        with tempfile.NamedTemporaryFile("r") as report:
            launcher = [sys.executable, "-I", "-S", ROOT / "benches/rusage.py", report.name]
            done = subprocess.run(
                [*launcher, *self.command, *arguments.split()],
                cwd=self.folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            name = f"{self.folder.name} {arguments}".strip()
            if done.returncode != code or says not in done.stdout + done.stderr:
                raise Failed(f"{name} ended with {done.returncode}\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
            cost = Cost(*map(float, report.read().split()), requests=self.server.count() - before)
        figures = f"{cost.wall:.2f} s, {cost.cpu:.2f} s CPU, {cost.memory:.0f} MiB, {cost.requests} requests"
        print(f"{name}: {figures}", file=sys.stderr)
        return cost, done.stdout


class Bench(ExitStack):
    """One run of the benchmark. Servers that outlive a job are left to it to stop."""

    def __init__(self, orgform: Path, scratch: Path, runs: int, shrink: int) -> None:
        super().__init__()
        self.orgform, self.scratch, self.runs, self.shrink = orgform, scratch, runs, shrink

    def size(self, full: int) -> int:
        return max(full // self.shrink, 1)

    def folder(self, name: str, files: dict[str, str], copy_of: Path | None = None) -> Path:
        """A fresh folder, in place of any earlier one of that name."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        if copy_of:
            shutil.copytree(copy_of, folder)
        for path, text in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder

    def repeat(self, tool: Tool, arguments: str, code: int = 0, says: str = "") -> Cost:
        return median(tool.run(arguments, code, says) for _ in range(self.runs))
