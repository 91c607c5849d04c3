import os

import pytest

from prep import PrepError
from prep.executors import map_parts, usable_cpus


@pytest.mark.parametrize("workers", [1, 2])
def test_every_part_is_done_once_and_drawn_late(workers):
    drawn = []
    parts = (drawn.append(number) or -number for number in range(50))
    results = map_parts(abs, parts, workers)
    first = next(results)
    assert len(drawn) <= 2 * workers
    assert sorted([first, *results]) == [(number, number) for number in range(50)]


def test_workers_that_always_die_end_the_job_with_an_error():
    with pytest.raises(PrepError, match="keep dying"):
        list(map_parts(os._exit, [1, 1, 1], 2))
    assert dict(map_parts(abs, [-1, -2], 2)) == {0: 1, 1: 2}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_the_cpu_count_respects_affinity_and_slurm(monkeypatch):
    allowed = os.sched_getaffinity(0)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert usable_cpus() == 1
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "9999")
    assert usable_cpus() <= len(allowed)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, allowed)
