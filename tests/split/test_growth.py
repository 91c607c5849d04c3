"""A split workspace whose source changes."""

import random
from collections import Counter
from dataclasses import replace

import pytest

import prep
from prep.errors import PrepError, UsageError
from prep.options.split import SplitOptions
from prep.stages.split.settings import check_settings
from prep.workspace import Workspace
from prep.workspace.history import class_order, remember_dataset
from tests.helpers import digests, put, put_pictures
from tests.helpers import rows as listed
from tests.split.worlds import File, first_in, leaks, patients, places, result, run, spanning, split

PATIENT, SITE = "column:patient", "column:site"


def history(seed, splits, density):
    """Successive states of a source. A path keeps its bytes and split, but may go, return or change ids."""
    rng = random.Random(seed)

    def maybe(prefix, count, chance):
        return f"{prefix}{rng.randrange(count)}" if rng.random() < chance else ""

    def ids(file):
        patient = maybe("p", 25, 0.85) + maybe("|p", 25, density / 4)
        return replace(file, patient=patient, site=maybe("s", 12, density / 2))

    def make(i):
        content = "no image" if rng.random() < density / 3 else maybe("c", 15, density) or None
        scene = maybe("v", 10, density) or None
        return ids(
            File(
                f"{i:02}.jpg", label=rng.choice("abc"), given=rng.choice(splits), content=content, scene=scene
            )
        )

    files = [make(i) for i in range(45)]
    anchor = File("z.jpg", "p99", "s99", given=splits[0])
    states = []
    for _ in range(4):
        files = [ids(file) if rng.random() < 0.05 else file for file in files]
        states.append([anchor, *(file for file in files if rng.random() < 0.6)])
    return states


# Other seeds may bring a removed picture back in another given split, which is a stop.
@pytest.mark.parametrize("splits", [[None], ["train"] * 4 + ["test"], ["train"] * 4 + ["val", "test"]])
@pytest.mark.parametrize(("seed", "density", "folds"), [(0, 0.1, None), (3, 0.3, 3), (2, 0.6, None)])
def test_no_history_puts_a_group_or_cluster_in_two_places_or_moves_a_sample(
    tmp_path, splits, seed, density, folds
):
    options = {"group_by": ["patient", "site"], "folds": folds, "on_leak": "withhold"}
    ever = {}
    for files in history(seed, splits, density):
        rows = run(tmp_path, files, drop=(seed + len(splits)) % 2, **options)
        for column in (PATIENT, SITE, "cluster", "group"):
            assert not spanning(rows, column)
        for path, place in places(rows).items():
            assert place[0] is not None
            assert ever.setdefault(path, place) == place
        for row in rows.values():
            assert row["status"] != "leak" or (row["reason"] and row["given_split"] != "test")
        split(tmp_path, **options)
        again = result(Workspace.open(tmp_path))
        assert (places(again), leaks(again)) == (places(rows), leaks(rows))
        assert all(again[path]["group"] == rows[path]["group"] for path in places(rows))


def test_a_returning_patient_inherits_and_new_groups_restore_the_ratios(tmp_path):
    files = patients(50)
    old = run(tmp_path, files)
    tested = {row[PATIENT] for row in old.values() if row["split"] == "test"}
    returning = [File(f"{patient}_{i}.jpg", patient) for patient in tested for i in (2, 3)]
    new = run(tmp_path, files + returning + patients(45, first=50))
    assert places(old).items() <= places(new).items()
    assert {new[file.path]["split"] for file in returning} == {"test"}
    assert Counter(row["split"] for row in new.values()) == {"train": 160, "val": 20, "test": 20}
    assert all(new[path]["group"] == row["group"] for path, row in old.items())


@pytest.mark.parametrize("folds", [None, 4])
@pytest.mark.parametrize("change", ["same", "moved", "edited", "same patient"])
def test_the_ledger_outlives_removal(tmp_path, change, folds):
    files = patients(40, 1)
    options = {"folds": folds, "group_by": "patient" if change == "same patient" else "none"}
    old = run(tmp_path, files, **options)
    others = patients(30, 1, first=100)
    run(tmp_path, others, **options)
    back = {
        "same": lambda file: file,
        "moved": lambda file: replace(file, path=f"b/{file.path}", content=file.path, label="b"),
        "edited": lambda file: replace(file, content=f"new {file.path}"),
        "same patient": lambda file: replace(file, path=f"later_{file.path}"),
    }[change]
    new = places(run(tmp_path, others + [back(file) for file in files], **options))
    assert [new[back(file).path] for file in files] == [places(old)[file.path] for file in files]


def test_only_the_newcomer_that_would_join_two_splits_is_withheld(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    trained, tested = first_in(old, "train"), first_in(old, "test")
    bridge = File("x_bridge.jpg", trained[PATIENT], scene=tested["cluster"])
    innocent = File("x_innocent.jpg", trained[PATIENT])
    new = run(tmp_path, [*files, bridge, innocent])
    assert leaks(new) == {bridge.path}
    assert tested["path"] in new[bridge.path]["reason"]
    assert places(new) == {**places(old), innocent.path: ("train", None)}


def test_a_chain_of_newcomers_between_two_splits_is_cut_once(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    ends = [File(f"x_{name}.jpg", first_in(old, name)[PATIENT], scene="v") for name in ("train", "test")]
    more = [File(f"y_{i}.jpg", ends[0].patient) for i in range(5)]
    assert leaks(run(tmp_path, files + ends + more)) == {"x_train.jpg"}


def test_a_dropped_copy_that_would_join_two_splits_costs_no_old_sample(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    copy = File("x.jpg", first_in(old, "train")[PATIENT], content=first_in(old, "test")["picture"])
    for _ in range(2):
        assert places(run(tmp_path, [*files, copy])) == places(old)


def test_when_old_samples_are_joined_the_train_side_is_withheld_until_they_part(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    trained, tested = first_in(old, "train"), first_in(old, "test")
    joined = [replace(f, scene="v") if f.path in (trained["path"], tested["path"]) else f for f in files]
    visit = File("x.jpg", trained[PATIENT])
    withheld = {f.path for f in files if f.patient == trained[PATIENT]} | {visit.path}
    assert leaks(run(tmp_path, [*joined, visit])) == withheld
    assert places(run(tmp_path, [*files, visit])) == {**places(old), visit.path: ("train", None)}


def test_a_placeholder_that_dwindles_does_not_come_to_join_its_groups(tmp_path):
    files = patients(20)
    blanks = [File(f"x{i:02}.jpg", f"p{i:03}", content="no image") for i in range(20)]
    old = run(tmp_path, files + blanks)
    few = [
        b
        for b in blanks
        if b.patient in ("p000", first_in(old, "test")[PATIENT], first_in(old, "val")[PATIENT])
    ]
    assert places(run(tmp_path, files + few)) == places(old)


def test_changed_settings_are_refused_until_resplit(tmp_path):
    changes = {"ratios": "60/20/20", "seed": 1, "folds": 3, "group_by": "none", "group_pattern": "(p...)"}
    files = patients(20)
    old = run(tmp_path, files)
    for name, value in changes.items():
        with pytest.raises(UsageError, match="--resplit"):
            run(tmp_path, files, **{name: value})
        assert result(Workspace.open(tmp_path)) == old
    del changes["group_by"]
    assert run(tmp_path, files, resplit=True, **changes) == run(tmp_path / "fresh" / "work", files, **changes)


@pytest.mark.parametrize("setting", [{"ratios": "1/1"}, {"folds": 2}, {"seed": 1}])
def test_a_cleared_setting_is_a_change(tmp_path, setting):
    run(tmp_path, patients(10), **setting)
    with pytest.raises(UsageError, match=f"go on with --{next(iter(setting))}"):
        run(tmp_path, patients(10))


def test_the_same_ratios_spelt_otherwise_are_no_change(tmp_path):
    assert run(tmp_path, patients(10)) == run(tmp_path, patients(10), ratios="train=8,val=1,test=1")


def test_a_new_grouping_mends_the_old_splits_when_asked(tmp_path):
    old = run(tmp_path, patients(30), group_by="none")
    new = run(tmp_path, patients(30), on_leak="withhold")
    assert spanning(old, PATIENT)
    assert not spanning(new, PATIENT)
    assert places(new).items() < places(old).items()


def test_resplit_forgets_class_ids(tmp_path):
    run(tmp_path, patients(10))
    workspace = Workspace.open(tmp_path)
    remember_dataset(workspace, "id", {"label": ["z", "a"]})
    split(tmp_path, group_by="patient")
    assert class_order(workspace, "label", ["a", "b"]) == ["z", "a", "b"]
    split(tmp_path, group_by="patient", resplit=True)
    assert class_order(workspace, "label", ["a", "b"]) == ["a", "b"]


def test_a_source_that_moves_a_placed_sample_is_refused(tmp_path):
    files = patients(5, given="train") + patients(2, first=5, given="val")
    run(tmp_path, files)
    moved = replace(files[0], path="val/0.jpg", content=files[0].path, given="val")
    with pytest.raises(PrepError, match=r"val/0\.jpg was placed in train"):
        run(tmp_path, [moved, *files[1:]])
    with pytest.raises(PrepError, match="unfinished"):
        Workspace.open(tmp_path).current("split")


def test_a_placeholder_does_not_carry_the_split_of_a_removed_copy(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    run(tmp_path, [*files, File("gone.jpg", first_in(old, "test")[PATIENT], content="no image")])
    trained = sorted({row[PATIENT] for row in old.values() if row["split"] == "train"})
    blanks = [File(f"x_{patient}.jpg", patient, content="no image") for patient in trained]
    assert not leaks(run(tmp_path, files + blanks))


def test_a_newcomer_with_ids_in_two_splits_is_withheld_alone(tmp_path):
    files = patients(20)
    old = run(tmp_path, files)
    trained, tested = (first_in(old, name)[PATIENT] for name in ("train", "test"))
    more = [File("x.jpg", f"{trained}|{tested}"), File("y.jpg", f"p900|{tested}")]
    new = run(tmp_path, files + more)
    assert places(new) == {**places(old), "y.jpg": ("test", None)}
    assert "shares its patient id" in new["x.jpg"]["reason"]
    assert run(tmp_path, [*files, File("z.jpg", "p900")])["z.jpg"]["split"] == "test"


def test_resplit_says_how_many_placed_samples_it_moved(tmp_path, caplog):
    run(tmp_path, patients(20), resplit=True)
    old = places(run(tmp_path, patients(20), resplit=True))
    assert "moved" not in caplog.text
    new = places(run(tmp_path, patients(40), resplit=True))
    assert f"moved {sum(new[path] != place for path, place in old.items())} placed samples" in caplog.text


def test_checking_settings_makes_no_workspace(tmp_path):
    assert check_settings(SplitOptions(tmp_path / "work", seed=3)).seed == 3
    assert not list(tmp_path.iterdir())


def test_a_rerun_goes_by_the_earlier_settings_and_refuses_others_before_decoding(tmp_path):
    source, work = tmp_path / "src", tmp_path / "out.work"

    def grow(count, **options):
        names = [f"p{i // 2}_{i}.jpg" for i in range(count)]
        lines = [f"{name},{'ab'[i % 2]},p{i // 2}" for i, name in enumerate(names)]
        table = put(tmp_path / "labels.csv", "\n".join(["image,label,patient_id", *lines]))
        prep.run(put_pictures(source, names), tmp_path / "out", labels=table, workers=1, **options)

    grow(8, group_by="patient_id")
    parts = digests(work / "parts")
    with pytest.raises(UsageError, match="--resplit"):
        grow(12, ratios="60/20/20")
    assert digests(work / "parts") == parts
    assert len(listed(work)) == 8
    grow(12)
    assert len({(row["group"], row["split"]) for row in listed(work).values()}) == 6
