"""The cache and the workers change how long a run takes, and never its result."""

import json
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import imagehash
import numpy as np
import pytest
from PIL import Image, ImageOps

import prep
from prep.options.values import Task
from prep.stages.dedupe.matching import judge, neighbours, probes, signatures
from prep.stages.dedupe.matching.corpus import read_corpus
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.pixels.signature import signature
from prep.workspace import Workspace
from tests.dedupe.support import deduped, keepers, page, resized, scene, smaller, tied, with_status
from tests.helpers import command, digests, encoded, put

ORIGINALS = {f"{seed}.jpg": scene(seed) for seed in range(8)}
EDITS = {f"{seed}-small.jpg": smaller(scene(seed)) for seed in range(4)}
EDITS |= {f"{seed}-mirror.jpg": ImageOps.mirror(scene(seed)) for seed in range(2, 6)}


def result(work):
    return {name: digest for name, digest in digests(work / "tables").items() if name.startswith("dedupe")}


@pytest.fixture
def calls(monkeypatch):
    """Counts the real work done in this process."""
    counts = Counter()

    def count(module, name):
        function = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, **k: counts.update([name]) or function(*a, **k))

    for place in (
        (signatures, "signature"),
        (neighbours, "collisions"),
        (judge, "align"),
        (judge, "is_copy"),
    ):
        count(*place)
    return counts


def test_the_result_is_the_same_whatever_the_workers_parts_and_history(tmp_path):
    at_once = resized(tmp_path / "at-once", ORIGINALS | EDITS)
    deduped(at_once)
    deduped(resized(tmp_path / "grown", EDITS), drop="variants")
    grown = resized(tmp_path / "grown", ORIGINALS)
    deduped(grown, drop="copies")
    assert result(grown) == result(at_once)
    shutil.rmtree(grown / "cache")
    assert json.loads(command("dedupe", grown, "--workers", 2, "--json").stdout)["copies"] == 4
    assert result(grown) == result(at_once)


def test_a_slow_task_keeps_the_answers_of_one_that_is_further_on(tmp_path, monkeypatch, calls):
    workspace = Workspace.open(resized(tmp_path, ORIGINALS))
    corpus, pairs = read_corpus(workspace, []), np.array([[0, 1], [2, 3]])
    slow, quick = (judge.Judge(corpus, Workers(tmp_path, task=Task(index, 2))) for index in range(2))
    compare = slow.workers.compare
    monkeypatch.setattr(slow.workers, "compare", lambda *args: (quick.ask("score", pairs), compare(*args))[1])
    slow.ask("score", pairs[:1])
    calls.clear()
    quick.workers.discard()
    quick.ask("score", pairs)
    assert not calls


def test_reruns_do_only_the_new_work(tmp_path, calls):
    deduped(work := resized(tmp_path, ORIGINALS | EDITS))
    assert calls["signature"] == 16
    calls.clear()
    deduped(work)
    assert not calls
    for drop in ("none", "exact", "copies"):
        deduped(work, drop=drop)
    assert not calls["signature"] + calls["is_copy"]
    calls.clear()
    deduped(resized(tmp_path, {"7-small.jpg": smaller(scene(7))}))
    assert (calls["signature"], calls["align"], calls["is_copy"]) == (1, 0, 1)
    calls.clear()
    (tmp_path / "src/6.jpg").unlink()
    deduped(resized(tmp_path, {}))
    assert not calls


def test_a_choice_of_few_rows_is_searched_as_closely_as_its_audit_will_be(tmp_path, monkeypatch):
    monkeypatch.setattr(probes, "_STEPS", [3])
    monkeypatch.setattr(probes, "_PROBINGS", [probes._PROBINGS[0], [probes.Probing(-1, 8, 1, 1, 0)] * 3])
    names = ["2.jpg", "2-mirror.jpg", "3.jpg", "4.jpg"]
    assert not tied(
        deduped(resized(tmp_path, {name: (ORIGINALS | EDITS)[name] for name in names})), *names[:2]
    )
    assert tied(deduped(resized(tmp_path, {}, where="path~2*")), *names[:2])


def test_a_damaged_signature_is_computed_again_when_it_is_needed(tmp_path):
    deduped(work := resized(tmp_path, ORIGINALS | EDITS))
    before = result(work)
    for path in work.glob("cache/dedupe/*/signatures/*"):
        path.write_bytes(path.read_bytes().replace(b"\x80", b"\0"))
    for path in [*work.glob("cache/dedupe/*/answers-*"), *work.glob("cache/dedupe/*/ties*/*")]:
        path.unlink()
    deduped(work)
    assert result(work) == before


def test_a_run_that_is_stopped_anywhere_goes_on_from_there(tmp_path, monkeypatch):
    deduped(work := resized(tmp_path, ORIGINALS | EDITS))
    before, done = result(work), []
    shutil.rmtree(work / "cache")

    def stop_after_one(self, work, jobs):
        for number, job in enumerate(jobs):
            if done and done[-1]:
                done.append(False)
                raise KeyboardInterrupt
            yield number, work(job)
            done.append("_deal" not in repr(work))  # which alone is done anew

    monkeypatch.setattr(Workers, "map", stop_after_one)
    for _ in range(20):
        with suppress(KeyboardInterrupt):
            deduped(work)
            break
    assert 4 < done.count(True) < 15
    assert (Workspace.open(work).problem("dedupe"), result(work)) == (None, before)
    assert not list(work.glob("cache/dedupe/*/steps"))


def test_tasks_in_turn_or_at_once_leave_the_commit_nothing_to_do(tmp_path, calls):
    other = put(tmp_path / "other/a.jpg", ImageOps.flip(scene(7))).parent
    deduped(alone := resized(tmp_path / "alone", ORIGINALS | EDITS), against=other)
    for name in ("in turn", "at once"):
        work = resized(tmp_path / name, ORIGINALS | EDITS)
        with pytest.raises(prep.PrepError, match="still lacks"):
            prep.dedupe(work, against=other, commit_only=True, workers=1)
        with ThreadPoolExecutor(3 if name == "at once" else 1) as pool:
            calls.clear()
            task = partial(prep.dedupe, work, against=other, workers=1)
            tasks = list(pool.map(lambda index, task=task: task(task=f"{index}/3"), (2, 0, 1)))
        assert calls["signature"] == 17
        assert sum(one.written for one in tasks) >= 8
        assert "unfinished" in Workspace.open(work).problem("dedupe")
        calls.clear()
        assert prep.dedupe(work, commit_only=True, workers=1).withheld == 1
        assert not calls
        assert result(work) == result(alone)


@pytest.mark.parametrize("options", [{}, {"hash": "phash", "distance": 4}])
def test_workspaces_that_keep_other_images_of_one_part_are_told_apart(tmp_path, options):
    files = {f"a{seed}.jpg": scene(seed, 96, 72) for seed in range(4)}
    files |= {f"b{seed}.jpg": smaller(scene(seed, 96, 72), 0.9) for seed in range(2, 6)}
    other = shutil.copytree(work := resized(tmp_path, files), tmp_path / "other")
    for own, pattern in ((work, "b*"), (other, "a*")):
        prep.resize(tmp_path / "src", own, exclude=[pattern], workers=1)
    assert with_status(deduped(work, against=other, **options), "leak") == {"a2.jpg", "a3.jpg"}


def test_a_damaged_cache_is_rebuilt(tmp_path):
    deduped(work := resized(tmp_path, ORIGINALS | EDITS))
    before, cached = result(work), digests(work / "cache" / "dedupe")
    for damage in (lambda data: data[:-9], lambda data: b"", lambda data: bytes(9) + data[9:]):
        for name in cached:
            path = work / "cache" / "dedupe" / name
            path.write_bytes(damage(path.read_bytes()))
        deduped(work)
        assert result(work) == before
        assert digests(work / "cache" / "dedupe") == cached


def test_a_damaged_part_is_an_error_that_names_it(tmp_path):
    work = resized(tmp_path, ORIGINALS)
    part = next((work / "parts").glob("*.tar"))
    part.write_bytes(bytes(part.stat().st_size))
    with pytest.raises(prep.PrepError, match=part.name):
        prep.dedupe(work, workers=1)


@pytest.mark.parametrize("where", ["src", "other"])
def test_nothing_in_the_cache_outlives_its_image(tmp_path, where):
    files = {"private.jpg": scene(0), "a.jpg": ImageOps.mirror(scene(0)), "b.jpg": scene(1)}
    for folder in ("src", "other"):
        for name, image in files.items():
            put(tmp_path / folder / name, smaller(image, 0.8 if folder == where else 0.7))
    deduped(work := resized(tmp_path, {}), against=tmp_path / "other")
    deduped(work, hash="phash")
    holder = Workspace.open(work if where == "src" else next(work.glob("cache/against/*")))
    private = holder.table(holder.resized()).to_pylist()[-1]
    thumbnail = signature((tmp_path / where / "private.jpg").read_bytes())["thumbnail"]

    def traces():
        cached = b"".join(path.read_bytes() for path in work.glob("cache/dedupe/**/*") if path.is_file())
        return [trace in cached for trace in (private["checksum"].to_bytes(8, "little"), thumbnail.tobytes())]

    assert all(traces())
    (tmp_path / where / "private.jpg").unlink()
    deduped(resized(tmp_path, {}), allow_loss=True)
    assert not any(traces())


@pytest.mark.parametrize("name", ["phash", "dhash", "whash", "ahash"])
def test_a_classic_hash_matches_exactly_as_imagehash_does(tmp_path, name):
    first = put(tmp_path / "src" / "a.png", scene(0))
    second = put(tmp_path / "src" / "b.png", scene(0).crop((14, 10, 320, 240)))
    function = getattr(imagehash, name.replace("ahash", "average_hash"))
    distance = int(function(Image.open(first)) - function(Image.open(second)))
    work = resized(tmp_path, {}, size=0, encode="png")
    assert not tied(deduped(work, hash=name, distance=distance - 1), "a.png", "b.png")
    found = deduped(work, hash=name, distance=distance)
    assert tied(found, "a.png", "b.png")
    assert not keepers(found)
    assert keepers(deduped(work, hash=name, distance=distance, drop="variants")) == {"b.png": "a.png"}


def test_a_classic_hash_alone_drops_nothing(tmp_path):
    work = resized(tmp_path, {f"{seed}.jpg": page(seed) for seed in range(6)})
    found = deduped(work, hash="ahash", distance=16, drop="variants")
    assert tied(found, *found)
    assert not keepers(found)


def test_lookalikes_under_a_classic_hash_cost_few_proofs_and_all_stay(tmp_path, calls):
    files = {f"{seed}.jpg": page(seed) for seed in range(24)} | {"copy.jpg": encoded(page(0), quality=80)}
    found = deduped(resized(tmp_path, files, size=0), hash="phash", distance=16)
    assert sum(row["cluster"] is not None for row in found.values()) > 20
    assert keepers(found) == {"copy.jpg": "0.jpg"}
    assert calls["is_copy"] <= 4 * len(files)


def test_a_distance_needs_a_hash(tmp_path):
    with pytest.raises(prep.UsageError, match="--hash"):
        prep.dedupe(tmp_path, distance=4)
