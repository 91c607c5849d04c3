"""`python -m loaders bench` on real datasets. No test looks at how fast anything was."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import loky
import pytest
import torch

from loaders import ShardDataset
from loaders.bench import costs
from loaders.bench.subject import open_subject
from loaders.cli import main
from loaders.pixels import pictures
from tests.helpers import texture
from tests.loaders.support import sample, write

QUICK = ("--seconds", "0.01", "--batch-size", "4", "--max-workers", "1")
TRANSFORMS = """
import torch
from torch.utils.data import get_worker_info

def talkative(image):
    print("hello")
    return torch.zeros(3, 8, 8)

def broken(image):
    raise KeyError("no such\\nthing")

def broken_in_workers(image):
    return 1 / 0 if get_worker_info() else torch.zeros(3, 8, 8)

def unconverted(image):
    return image

number = 3
"""


@pytest.fixture
def bench(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, and gives its status, stdout and stderr."""
    (tmp_path / "bench_transforms.py").write_text(TRANSFORMS)
    (tmp_path / "bench_script.py").write_text("raise SystemExit(2)")
    monkeypatch.syspath_prepend(tmp_path)

    def run(*arguments):
        try:
            main(["bench", *QUICK, *map(str, arguments)])
        except SystemExit as stop:
            return stop.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    yield run
    for name in ("loaders.indexed", "loaders.starvation"):
        logging.getLogger(name).setLevel(logging.NOTSET)


def report(bench, *arguments):
    status, out, err = bench(*arguments, "--json")
    assert status == 0, err
    found = json.loads(out)
    assert all(trial["images_per_second"] > 0 for trial in found["sweep"])
    return found


def first_batch(settings):
    names = {}
    exec(settings, names)
    return next(iter(names["loader"]))


KINDS = {
    "one image": ([sample(0)], {}),
    "lmdb": ([sample(n) for n in range(9)], {"container": "lmdb"}),
    "unlabelled": ([sample(n, labels=None) for n in range(9)], {"classes": ()}),
    "multi-label": ([sample(n, labels=[0, 2]) for n in range(9)], {"multi_label": True}),
    "only test": ({"test": [sample(n) for n in range(9)]}, {}),
    "mixed sizes": ([sample(n, image=texture(n, 48 + 9 * n, 48)) for n in range(9)], {}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_dataset_gets_settings_that_run(bench, tmp_path, kind, caplog):
    samples, options = KINDS[kind]
    found = report(bench, write(tmp_path / 'it\'s {a} "b"\n\\', samples, **options), "--step-ms", 10)
    assert not caplog.messages
    assert [trial["num_workers"] for trial in found["sweep"]] == [0, 1]
    assert first_batch(found["settings"])[0].shape[1:] == (3, 48, 48)


def test_a_url_is_fetched_in_blocks_and_only_its_start(bench, s3, root, monkeypatch):
    url = f"{s3.bucket()}/data"
    s3.fs.put(str(root), url, recursive=True)
    s3.reset()
    monkeypatch.setattr(costs, "_REMOTE_BYTES", (root / "train-000000.tar").stat().st_size // 2)
    found = report(bench, url)
    assert (found["remote"], found["path"]) == (True, url)
    fetched = {Path(one.path).name for one in s3.requests if one.sent and one.path.endswith(".tar")}
    assert fetched == {"train-000000.tar"}


def test_the_users_transform_is_measured_and_pasted_and_cannot_spoil_the_json(bench, root):
    found = report(bench, root, "--transform", "bench_transforms:talkative", "--device", "cpu")
    assert first_batch(found["settings"])[0].shape == (4, 3, 8, 8)
    assert "device='cpu'" in found["settings"]


def test_each_remedy_is_tried_where_it_applies(root, tmp_path):
    def tried(path, size=None, transform=None):
        subject = open_subject(str(path), None, 4, size, transform, None)
        return set(costs.measure_costs(*subject, 0).remedies)

    png = write(tmp_path, [sample(n, format="PNG") for n in range(3)], extension="png")
    assert tried(root) == {"device"}
    assert tried(png, size=16) == {"device", "jpg", "smaller"}
    assert tried(root, transform="torchvision.transforms:PILToTensor") == {"plain"}


def test_time_is_charged_to_the_part_that_took_it(root, monkeypatch):
    now, (setup, dataset) = [0.0], open_subject(str(root), None, 4, None, None, None)

    def taking(seconds, function):
        def slow(*arguments, **options):
            now[0] += seconds
            return function(*arguments, **options)

        return slow

    monkeypatch.setattr(costs, "perf_counter", lambda: now[0])
    monkeypatch.setattr(pictures.Encoded, "pixels", taking(3, pictures.Encoded.pixels))
    dataset._stored.reader.read = taking(1, dataset._stored.reader.read)
    dataset.transform = taking(7, lambda image: torch.zeros(3, 48, 48))
    found = costs.measure_costs(setup, dataset, 0)
    assert (found.read, found.decode, found.transform) == (1, 3, 7)


def test_a_quota_below_the_affinity_limits_the_cpus(root, monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 1)
    assert open_subject(str(root), None, 4, None, None, None)[0].cpus == 1


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["--split", "tset"], 2, "one of train, val"),
        (["--step-ms", "nan"], 2, "above 0"),
        (["--seconds", "0"], 2, "above 0"),
        (["--batch-size", "0"], 2, "--batch-size"),
        (["--batch-size", 10**12], 1, "lower --batch-size"),
        (["--device", "abacus"], 2, "leave out --device"),
        (["--transform", "train.py"], 2, "MODULE:NAME"),
        (["--transform", "a:b", "--size", 8], 2, "leave it out"),
        (["--transform", "bench_transforms:absent"], 2, "absent"),
        (["--transform", "bench_script:augment"], 2, "SystemExit"),
        (["--transform", "bench_transforms:number"], 2, "not callable"),
        (["--transform", "bench_transforms:broken"], 1, "KeyError"),
        (["--transform", "bench_transforms:broken_in_workers"], 1, "(ZeroDivisionError: division by zero)"),
        (["--transform", "bench_transforms:unconverted"], 1, "returns a tensor"),
    ],
)
def test_a_mistake_is_one_sentence(bench, root, arguments, status, words):
    code, out, err = bench(root, *arguments)
    (error,) = [line for line in err.splitlines() if not line.startswith("Measuring")]
    assert (code, out) == (status, "")
    assert error.startswith("Error: ")
    assert words in error


def test_missing_and_damaged_data_are_named(bench, tmp_path):
    status, _, err = bench(tmp_path / "no\x1b[2Jwhere")
    assert (status, "no\\x1b[2Jwhere is missing" in err) == (1, True)
    root = write(tmp_path / "data", [sample(0)])
    with open(root / "train-000000.tar", "r+b") as shard:
        shard.seek(ShardDataset(root)._stored.reader.place(0, "image")[1] + 100)
        shard.write(b"damage")
    status, _, err = bench(root)
    assert (status, "train-000000.tar does not match its checksum" in err) == (1, True)


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "loaders", "bench", *arguments],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
    )


def test_help_needs_no_torch_and_the_bench_says_what_to_install(root, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('No torch', name='torch')")
    assert "--step-ms" in command("--help", PYTHONPATH=str(tmp_path)).stdout
    done = command(root, PYTHONPATH=str(tmp_path))
    assert done.returncode == 1
    assert done.stderr == "Error: The bench needs PyTorch: pip install 'shardprep[torch]'.\n"


def test_a_narrow_ascii_pipe_gets_charts_and_settings_that_run(tmp_path):
    root = write(tmp_path / "données", [sample(n) for n in range(5)])
    done = command(root, *QUICK, PYTHONIOENCODING="ascii", COLUMNS="40")
    assert (done.returncode, done.stderr) == (0, "Measuring for about 0.01 s.\n")
    charts, settings = done.stdout.split("What to try next")[0].split("Settings to paste")
    assert "####" in charts
    assert max(map(len, charts.splitlines())) <= 40
    assert len(first_batch(settings)[0]) == 4
