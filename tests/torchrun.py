"""Real ranks under torchrun, on the CPU and on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=static", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [*command, f"--master-port={port}", *map(str, arguments)],
        env={
            **os.environ,
            "GLOO_SOCKET_IFNAME": loopback,
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
        },
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done
