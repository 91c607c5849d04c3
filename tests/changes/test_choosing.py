"""`--where`, `--limit` and `--limit-per-class`."""

import shutil
from collections import Counter

import pytest

import prep
from prep.errors import PrepError
from prep.stages.dedupe.matching.search import Search
from tests.helpers import put, put_pictures, rows, tar_samples, texture


def clinic(tmp_path, count=24, site=lambda i: "far" if i % 3 == 0 else "near"):
    put_pictures(tmp_path / "src", [f"{i:02}.jpg" for i in range(count)])
    lines = (f"{i:02}.jpg,{'ab'[i % 2]},P{i},{site(i)},{i}" for i in range(count))
    return put(tmp_path / "t.csv", "\n".join(["file,label,patient,site,age", *lines]))


def kept(work):
    return {path: row for path, row in rows(work).items() if row["status"] == "kept"}


def resize(tmp_path, work="work", **options):
    summary = prep.resize(tmp_path / "src", tmp_path / work, workers=1, labels=tmp_path / "t.csv", **options)
    return {int(path[:2]) for path in kept(tmp_path / work)}, summary


def test_only_what_is_chosen_is_decoded_and_nothing_twice(tmp_path):
    clinic(tmp_path)
    chosen, summary = resize(tmp_path, where=["age>=9", "site=far"])
    assert (chosen, summary.decoded, summary.unchosen) == ({9, 12, 15, 18, 21}, 5, 19)
    assert rows(tmp_path / "work")["10.jpg"]["reason"] == "not chosen by --where site=far"
    listed = prep.list_rows(tmp_path / "work", where=["status=filtered", "site=far", "label=a"])
    assert [row["path"] for row in listed] == ["00.jpg", "06.jpg"]
    assert resize(tmp_path, where="label=b")[1].classes == ["b"]
    assert resize(tmp_path, where="none")[1].decoded == 10
    assert resize(tmp_path, where="age<3")[0] == {0, 1, 2}
    (tmp_path / "src/20.jpg").touch()
    assert resize(tmp_path)[1].decoded == resize(tmp_path, where="none")[1].decoded == 0


def test_a_limit_is_seeded_and_stands_as_the_source_grows(tmp_path):
    clinic(tmp_path, 12)
    few, summary = resize(tmp_path, limit=4)
    assert (len(few), summary.decoded) == (4, 4)
    assert resize(tmp_path, "same", limit=4)[0] == few != resize(tmp_path, "other", limit=4, seed=1)[0]
    clinic(tmp_path, 40)
    assert resize(tmp_path)[0] == few < resize(tmp_path, limit=9)[0]
    chosen, _ = resize(tmp_path, limit="none", limit_per_class=3, where="site=far")
    assert Counter(i % 6 for i in chosen) == {0: 3, 3: 3}


def test_a_limit_leaves_no_given_split_empty(tmp_path):
    names = [*(f"train/a/{i}.jpg" for i in range(30)), "val/a/0.jpg", "test/a/0.jpg"]
    summary = prep.resize(put_pictures(tmp_path / "src", names), tmp_path / "work", workers=1, limit=4)
    assert summary.given_splits == {"train": 2, "val": 1, "test": 1}


def test_a_condition_on_the_size_is_judged_before_the_limit(tmp_path):
    clinic(tmp_path, 12)
    for i in (1, 5, 7):
        put(tmp_path / f"src/{i:02}.jpg", texture(i, 60, 90))
    for work, options in (("tall", {"where": "aspect<1"}), ("large", {"min_size": 50})):
        chosen, _ = resize(tmp_path, work, limit=2, **options)
        assert len(chosen & {1, 5, 7}) == len(chosen) == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"where": "sight=far"}, "no column 'sight'; choose from patient, site, age, path, label"),
        ({"where": "site=fra"}, "No image meets --where 'site=fra', since site is 'far', 'near'"),
        ({"limit_per_class": 1, "label_col": "age", "label_kind": "number"}, "finds no classes"),
    ],
)
def test_a_choice_that_cannot_be_made_stops_before_decoding(tmp_path, options, said):
    clinic(tmp_path, 3)
    with pytest.raises(PrepError, match=said):
        resize(tmp_path, **options)
    assert not list(tmp_path.glob("work/parts/*"))


def test_changing_ones_mind_searches_nothing_moves_nothing_and_opens_no_leak(tmp_path, monkeypatch):
    table, source, work = clinic(tmp_path), tmp_path / "src", tmp_path / "out.work"
    shutil.copy(source / "00.jpg", source / "02.jpg")  # 00 is kept for it, and is at the other site
    put(source / "08.jpg", texture(4).resize((60, 45)))
    put(source / "06.jpg", texture(4).resize((80, 60)))

    def run(**options):
        summary = prep.run(source, tmp_path / "out", workers=1, **options)
        assert tar_samples(tmp_path / "out").keys() == kept(work).keys()
        return summary, {path: row["split"] for path, row in kept(work).items()}

    _, first = run(labels=table, group_by="patient", ratios="train=2,val=1,test=1")
    assert "02.jpg" not in first
    monkeypatch.setattr(Search, "extend", lambda *_: pytest.fail("searched again"))
    summary, near = run(where="site=near")
    assert summary.resize.decoded == 0
    assert near["02.jpg"] == first["00.jpg"]
    assert near.items() & first.items() == {(path, first[path]) for path in near.keys() & first.keys()}
    fix = put(tmp_path / "fixes.csv", "action,path,other\nlabel,04.jpg,b\nkeep,03.jpg,")
    assert len(run(limit_per_class=2, overrides=fix)[1]) == 4
    summary, again = run(where="none", limit_per_class="none", overrides="none", rename_class="a=c")
    assert (summary.resize.decoded, len(again)) == (0, len(first))
    assert all(first.get(path, split) == split for path, split in again.items())


def test_an_unchosen_copy_goes_on_joining_two_patients(tmp_path):
    table, source, work = clinic(tmp_path), tmp_path / "src", tmp_path / "work"
    for i in range(0, 24, 3):  # the patient after each far image also has a copy of the one after that
        shutil.copy(source / f"{i + 2:02}.jpg", source / f"{i:02}.jpg")
        table.write_text(table.read_text().replace(f",P{i},", f",P{i + 1},"))
    resize(tmp_path)
    resize(tmp_path, where="site=near")
    prep.dedupe(work, tie="exact", drop="exact")
    prep.split(work, group_by="patient", ratios="train=1,val=1,test=1")
    splits = {int(path[:2]): row["split"] for path, row in kept(work).items()}
    assert len(splits) == 16
    assert all(splits[i + 1] == splits[i + 2] for i in range(0, 24, 3))

    # Rows that the same condition ceases to choose are a loss, which nobody asked for.
    clinic(tmp_path, site=lambda i: "near" if i < 6 else "")
    with pytest.raises(PrepError, match="--allow-loss"):
        resize(tmp_path)
