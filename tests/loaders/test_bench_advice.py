"""What the bench makes of its measurements, which are made up here: nothing is timed."""

import ast
import json
from dataclasses import replace
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders.bench import page, sweep
from loaders.bench.advice import remedies, settings
from loaders.bench.findings import Costs, Findings, Setup, Trial

GB = 10**9
SETUP = Setup(
    path="/data",
    split="train",
    images=1_000_000,
    container="wds",
    encoding="jpg",
    remote=False,
    stored_side=256,
    stored_bytes=30 * GB,
    decoded_bytes=260 * GB,
    batch_size=100,
    transform="TrainTransform(224)",
    transform_module="loaders",
    device=None,
    cpus=4,
    free_memory=32 * GB,
    needs_fold=False,
)
COSTS = Costs(read=0.00001, decode=0.00074, transform=0.00025, side=224, output_bytes=602_112, remedies={})
SCALING = {0: 1000, 1: 1000, 2: 2000, 4: 4000}


def found(step_ms=None, rates=SCALING, costs=COSTS, **setup):
    return Findings(replace(SETUP, **setup), costs, tuple(Trial(*pair) for pair in rates.items()), step_ms)


def advised(findings):
    return {remedy.name: remedy.images_per_second for remedy in remedies(findings)}


def test_workers_overlap_the_model_and_no_workers_take_turns_with_it():
    findings = found(25)
    assert [findings.utilisation(trial, 25) for trial in findings.trials] == [0.2, 0.25, 0.5, 1]


@pytest.mark.parametrize(("step_ms", "workers"), [(None, 4), (1, 4), (55, 4), (60, 2), (1000, 1)])
def test_the_fewest_workers_that_leave_headroom_are_chosen(step_ms, workers):
    assert found(step_ms).best.workers == workers


def test_a_loader_that_keeps_up_needs_nothing():
    assert [remedy.text for remedy in remedies(found(100, transform_module="train"))] == [
        "Nothing: the loader keeps up, with 100% to spare."
    ]


def test_keeping_up_under_the_built_in_transform_does_not_clear_the_users_own():
    (remedy,) = remedies(found(100))
    assert "--transform" in remedy.text


def test_preloading_is_advised_only_if_it_fits():
    assert advised(found(5)) == {"cpus": 8000}
    assert advised(found(5, decoded_bytes=GB)) == pytest.approx({"preload": 16000, "cpus": 8000})
    assert "about 20 to keep up" in remedies(found(5))[0].text


def test_the_greatest_gain_comes_first_unless_less_trouble_is_enough():
    costs = replace(COSTS, remedies={"device": 0.00079, "smaller": 0.00024, "jpg": 0.00039, "plain": 0.00098})
    assert list(advised(found(costs=costs))) == ["smaller", "jpg", "cpus", "device"]
    assert list(advised(found(24.5, costs=costs))) == ["device", "smaller", "jpg", "cpus"]


def test_slow_reads_point_to_the_storage():
    slow = found(rates={1: 100, 2: 200, 4: 400}, costs=replace(COSTS, read=0.00901))
    assert list(advised(slow)) == ["storage", "cpus"]


def test_behind_a_slow_link_only_fewer_bytes_help():
    costs = replace(COSTS, read=0.002, remedies={"device": 0.0005})
    assert list(advised(found(rates={1: 480, 2: 490, 4: 490}, costs=costs, remote=True))) == ["cache"]
    assert "cache" not in advised(found(remote=True))


def test_more_cpus_are_not_advised_where_more_workers_did_not_help():
    flat = found(rates={1: 1000, 2: 2000, 4: 2050})
    assert (flat.best.workers, list(advised(flat))) == (2, ["plateau"])


def test_cpus_that_the_sweep_left_idle_come_before_buying_more():
    assert advised(found(cpus=6)) == {"workers": 6000}


@given(st.text(), st.sampled_from(["utf-8", "ascii"]))
def test_the_settings_are_python_that_holds_the_path_as_text(name, encoding):
    path = f"/it's \"{name}\x1b\udcff\n"
    code = "\n".join(settings(found(path=path, device="cuda")))
    assert all(line.isprintable() for line in code.split("\n"))
    tree = ast.parse(code.encode(encoding, "backslashreplace"))
    assert tree.body[1].value.args[0].value == path


RATES = st.floats(0.01, 1e6)


@given(
    st.none() | st.floats(0.01, 1e5),
    st.fixed_dictionaries({0: RATES, 1: RATES}, optional={2: RATES, 15: RATES, 16: RATES}),
    st.booleans(),
    st.integers(20, 200),
    st.booleans(),
)
def test_any_findings_give_advice_on_a_page_that_fits(step_ms, rates, remote, width, blocks):
    findings = found(step_ms, dict(sorted(rates.items())), remote=remote, cpus=16)
    lines = list(page.lines(findings, width, blocks=blocks))
    assert max(len(line) for line in lines if line not in settings(findings)) <= max(width, 26)
    assert blocks or "".join(lines).isascii()
    assert json.loads(json.dumps(page.as_json(findings), allow_nan=False))["next"]


def test_bars_are_in_proportion():
    bars = [line.count("#") for line in page.lines(found(25), 100, blocks=False) if "#" in line]
    assert bars == [30, 10, *(10, 10, 20, 40, 40), *(8, 10, 20, 40)]


@pytest.mark.parametrize(
    ("cpus", "memory", "decode", "counts"),
    [
        (1, 32, 0.001, [0, 1]),
        (2, 32, 0.001, [0, 1, 2]),
        (12, 32, 0.001, [0, 1, 2, 4, 8, 12]),
        (128, 512, 0.001, [0, 1, 2, 4, 8, 16, 32, 64, 128]),
        (128, 4, 0.001, [0, 1, 2, 4, 5]),
        (128, 512, 0.015, [16, 32, 64, 128]),
        (128, 512, 1, [32, 64, 128]),
    ],
)
def test_the_sweep_keeps_within_the_cpus_the_memory_and_the_time(cpus, memory, decode, counts):
    setup = replace(SETUP, free_memory=memory * GB)
    assert sweep.worker_counts(setup, replace(COSTS, decode=decode), cpus, 20) == counts


@given(st.integers(0, 128), st.floats(0.01, 5), st.floats(0, 30))
def test_a_rate_leaves_out_start_up_and_is_not_fooled_by_bursts(workers, batch_seconds, start_up):
    now, lanes = [0.0], max(1, workers)

    def batches():
        for number in count():
            now[0] = start_up + (number // lanes + 1) * batch_seconds
            yield

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep, "perf_counter", lambda: now[0])
        assert sweep.batches_per_second(batches(), workers, 2) == pytest.approx(lanes / batch_seconds)
    assert now[0] <= max(2 + batch_seconds, start_up + 3 * batch_seconds)


def test_the_page_says_when_the_reference_ran_in_place_of_the_kernel():
    with_kernel, without = (
        " ".join(page.lines(found(no_kernel=cause), 100, blocks=False))
        for cause in (None, "it was not built")
    )
    assert "reference" not in with_kernel
    assert "reference of the pixel kernel, as it was not built." in without
