"""The Slurm scripts, on a real Slurm of one node."""

import os
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.cluster.support import ROOT, daemon, output, until
from tests.helpers import PREP, command, digests

SUBMIT, JOB = ROOT / "docker/slurm-submit.sh", ROOT / "docker/slurm-job.sbatch"
SMALL = ["--cpus-per-task=1", "--mem-per-cpu=500M"]

CONFIGURATION = """\
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000 State=UNKNOWN
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


@pytest.fixture(scope="module", autouse=True)
def slurm(isolated):
    with ExitStack() as stack:
        # munged wants a socket that everyone can reach, which rules out pytest's folders.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        folder.chmod(0o755)
        for name in ("state", "spool"):
            (folder / name).mkdir()
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(host=host, folder=folder))
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        patch.setenv("PATH", str(Path(PREP).parent), prepend=os.pathsep)

        output("mungekey", "--create", "--keyfile", folder / "munge.key")
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
        munged = ["munged", "--foreground", f"--socket={folder}/munge.socket", *files]
        for program, ready in (
            (munged, (folder / "munge.socket").exists),
            (["slurmctld", "-D"], lambda: "is UP" in subprocess.getoutput("scontrol ping")),
            (["slurmd", "-D"], lambda: subprocess.getoutput("sinfo --noheader --format=%t") == "idle"),
        ):
            stack.enter_context(daemon(*program, log=folder / f"{program[0]}.out", ready=ready))
        yield


def ended(ids):
    """The final states of these jobs' tasks, by job name."""
    listing = ["squeue", "--noheader", "--array", "--jobs", ",".join(ids)]
    until(lambda: not output(*listing), 400, pause=0.5)
    states = {}
    for line in output(*listing, "--states=all", "--format=%j %T").splitlines():
        name, state = line.split()
        states.setdefault(name, []).append(state)
    return states


def submit(folder, *words):
    return ended([line.split()[0] for line in output(SUBMIT, *words, cwd=folder).splitlines()])


def test_the_submitted_pipeline_gives_the_bytes_of_a_local_run(source, expected, tmp_path):
    states = submit(
        tmp_path,
        *[3, *SMALL],
        *["--", "resize", source, "my work", "--size", 96],
        *["--", "dedupe", "my work"],
        *["--", "split", "my work"],
        *["--", "shard", "my work", "out", "--shard-size", "300KB"],
        *["--", "verify", "out"],
    )
    logs = {path.name: path.read_text() for path in tmp_path.glob("*.log")}
    singles = ("resize-commit", "dedupe-commit", "split", "shard-commit", "verify")
    assert states == {
        **{f"prep-{name}": ["COMPLETED"] * 3 for name in ("resize", "dedupe", "shard")},
        **{f"prep-{name}": ["COMPLETED"] for name in singles},
    }, logs
    assert digests(tmp_path / "out") == expected


def test_a_failed_array_cancels_what_follows(tmp_path):
    states = submit(tmp_path, 2, *SMALL, "--", "resize", "absent", "work", "--", "split", "work")
    assert states == {
        "prep-resize": ["FAILED"] * 2,
        "prep-resize-commit": ["CANCELLED"],
        "prep-split": ["CANCELLED"],
    }
    assert ["Error: " in log.read_text() for log in tmp_path.glob("prep-resize-*.log")] == [True, True]


def test_tasks_submitted_again_keep_their_slices(source, tmp_path):
    resize = ["resize", source, tmp_path / "work", "--size", 96]
    output("sbatch", "--wait", "--array=0", *SMALL, JOB, 3, *resize, cwd=tmp_path)
    early = command(*resize, "--commit-only")
    assert (early.returncode, "still lacks" in early.stderr) == (1, True)
    output("sbatch", "--wait", "--array=1,2", *SMALL, JOB, 3, *resize, cwd=tmp_path)
    assert command(*resize, "--commit-only").returncode == 0


@pytest.mark.parametrize(
    "line", ["", "0 -- dedupe w", "dedupe w", "2", "2 dedupe w", "2 -- dedupe w --", "2 -- dedupe w -- -- x"]
)
def test_a_malformed_line_submits_nothing(line, tmp_path):
    before = output("squeue", "--states=all", "--format=%i")
    done = subprocess.run([SUBMIT, *line.split()], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stderr[:6]) == (2, "usage:")
    assert output("squeue", "--states=all", "--format=%i") == before
