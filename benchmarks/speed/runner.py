"""Start a contender, or `prep`, in a fresh process of the right environment, and read what it reports."""

import json
import re
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path

from benchmarks.speed.contenders import Job
from benchmarks.speed.install import Peer, interpreter
from benchmarks.speed.process import Missing, Spent, run


@dataclass(frozen=True)
class Runner:
    peers: Path
    """Holds the environments and the logs."""
    install: bool
    workers: int
    found: dict[Peer, Path | Missing] = field(default_factory=dict)

    def python(self, peer: Peer | None) -> Path:
        """Raises `Missing`. An install is tried once in a run."""
        if peer is None:
            return Path(sys.executable)
        if peer not in self.found:
            try:
                self.found[peer] = interpreter(peer, self.peers, install=self.install)
            except Missing as missing:
                self.found[peer] = missing
        if isinstance(outcome := self.found[peer], Missing):
            raise outcome
        return outcome

    def call(self, log: str, function: str, peer: Peer | None, job: Job) -> tuple[dict, Spent]:
        fields = json.dumps(asdict(job), default=str)
        return self.report(log, self.python(peer), "-m", "benchmarks.speed.contenders", function, fields)

    def prep(self, log: str, *arguments: object) -> tuple[dict, Spent]:
        return self.report(log, sys.executable, "-m", "prep", *arguments, "--workers", self.workers, "--json")

    def report(self, log: str, *command: object) -> tuple[dict, Spent]:
        """Run a command, and take the last JSON object that it printed, if any."""
        path = self.peers / "logs" / (re.sub(r"\W+", "-", log).strip("-") + ".log")
        spent = run(command, path)
        objects = re.findall(r'^\{".*\}$', path.read_text(errors="replace"), re.MULTILINE)
        return json.loads(objects[-1]) if objects else {}, spent
