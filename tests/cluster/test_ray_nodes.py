"""`--executor ray` on two nodes, one of which dies in the middle of each stage."""

import psutil
import pytest

from tests.cluster.support import freeze_worker, started, until
from tests.helpers import command, digests

NODE = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}


@pytest.fixture(scope="module")
def cluster(ray_home):
    """Ray's own for tests. `ray start` adds no node under the settings that keep Ray to loopback."""
    from ray.cluster_utils import Cluster

    nodes = Cluster(initialize_head=True, head_node_args={**NODE, "include_dashboard": False})
    yield nodes
    nodes.shutdown()


def losing_a_node(cluster, *arguments, once=lambda: True):
    """Run a command, and kill all of a second node while that has a part in hand."""
    node = cluster.add_node(**NODE)
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    with started(*arguments, "--executor", "ray") as run:
        try:
            until(once, pause=0.005)
            worker = until(lambda: freeze_worker(raylet), 60, pause=0.001)
            cluster.remove_node(node, allow_graceful=False)
            if worker.is_running():
                worker.kill()
            _, notices = run.communicate(timeout=300)
        finally:
            run.kill()
    assert run.returncode == 0, notices


def test_every_stage_gives_the_bytes_of_a_local_run(cluster, source, expected, tmp_path):
    work, out = tmp_path / "work", tmp_path / "out"
    losing_a_node(cluster, "resize", source, work, "--size", 96)
    losing_a_node(cluster, "dedupe", work, once=lambda: list(work.glob("cache/dedupe/*/codes/[!.]*")))
    assert command("split", work).returncode == 0
    losing_a_node(cluster, "shard", work, out, "--shard-size", "300KB")
    assert digests(out) == expected
