"""The cache and the workers change how long a run takes, and never its result."""

import json
import shutil
from collections import Counter

import imagehash
import pytest
from PIL import Image, ImageOps

import prep
from prep.stages.dedupe.matching import cache, judge, search
from prep.workspace import Workspace
from tests.dedupe.support import deduped, keepers, page, resized, scene, smaller, tied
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

    for place in ((cache, "signature"), (search, "nearest"), (judge, "align"), (judge, "is_copy")):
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
    identity = private["checksum"] ^ (private["original_width"] << 32 | private["original_height"])

    def traces():
        cached = b"".join(path.read_bytes() for path in work.glob("cache/dedupe/**/*") if path.is_file())
        return [name.to_bytes(8, "little") in cached for name in (private["checksum"], identity)]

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
