"""`--put`, `--freeze` and `--balance-by`."""

import csv
import json
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import prep
from prep.conditions import named
from prep.errors import PrepError
from prep.stages.split.steering.balanced import balanced_values
from tests.split.worlds import File, first_in, leaks, load, patients, places, result, run, spanning

NEAR, FAR = patients(30, site="near"), patients(5, first=30, site="far")
PUT = "test:site=far"


def inside(rows, split):
    return {path for path, place in places(rows).items() if place[0] == split}


def paths(files):
    return {file.path for file in files}


def sizes(rows):
    return Counter(split for split, _ in places(rows).values())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"put": PUT}, {"train": 54, "val": 6, "test": 10}),
        ({"put": PUT, "ratios": "train=2,val=1"}, {"train": 40, "val": 20, "test": 10}),
        ({"put": PUT, "folds": 3}, {"train": 60, "test": 10}),
        ({"put": "val:site=far"}, {"train": 54, "val": 10, "test": 6}),
        ({"put": "holdout:site=far"}, {"train": 48, "val": 6, "holdout": 10, "test": 6}),
        ({"put": "train:site=far"}, {"train": 10, "val": 30, "test": 30}),
        ({"put": "train:site=far", "folds": 2}, {"train": 10, "test": 60}),
    ],
)
def test_a_put_split_is_what_matches_and_the_rest_follows_the_ratios(tmp_path, options, expected):
    rows = run(tmp_path, NEAR + FAR, **options)
    assert sizes(rows) == expected
    assert inside(rows, options["put"].partition(":")[0]) == paths(FAR)
    assert run(tmp_path, NEAR + FAR, **options) == rows


def test_the_train_side_of_a_cut_group_is_withheld_now_and_next_month(tmp_path, caplog):
    files = [*NEAR, *FAR, File("visit.jpg", "p030", "near")]
    rows = run(tmp_path, files, put=PUT)
    assert leaks(rows) == {"visit.jpg"}
    assert "cuts through 1 group" in caplog.text
    patient = first_in(rows, "train")["column:patient"]
    rows = run(tmp_path, [*files, File("moved.jpg", patient, "far"), *patients(9, first=50)], put=PUT)
    assert inside(rows, "test") == paths(FAR) | {"moved.jpg"}
    assert leaks(rows) == {"visit.jpg", f"{patient}_0.jpg", f"{patient}_1.jpg"}


def test_a_picture_at_both_sites_is_tested_on(tmp_path):
    copies = [File("a.jpg", site="near", content="x"), File("z.jpg", site="far", content="x")]
    rows = run(tmp_path, NEAR + FAR + copies, put=PUT)
    assert inside(rows, "test") == paths(FAR) | {"z.jpg"}
    assert leaks(rows) == {"a.jpg"}


def test_a_row_that_two_conditions_match_is_held_out_further(tmp_path, caplog):
    years = [replace(file, site=str(2018 + i // 10)) for i, file in enumerate(NEAR)]
    rows = run(tmp_path, years, put=["val:site>=2022", "test:site>=2023", "train:site<2022"])
    assert (inside(rows, "val"), inside(rows, "test")) == (paths(years[40:50]), paths(years[50:]))
    assert "leaves 10 images that it matches to test" in caplog.text


def test_beside_given_splits(tmp_path):
    files = [replace(file, given="train") for file in NEAR + FAR] + patients(
        3, first=40, given="test", site="far"
    )
    with pytest.raises(PrepError, match="a split of your own"):
        run(tmp_path, [*files, File("other.jpg", given="test")], put=PUT)
    rows = run(tmp_path, files, put="holdout:site=far")
    assert sizes(rows) == {"train": 54, "val": 6, "holdout": 10, "test": 6}


def test_lifting_a_put_never_returns_a_sample_to_its_given_split(tmp_path):
    files = [replace(file, given="train") for file in NEAR] + [replace(file, given="val") for file in FAR]
    run(tmp_path, files, put="test:patient=p030")
    with pytest.raises(PrepError, match="was placed in test"):
        run(tmp_path, files)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"put": "site=far"}, "SPLIT:CONDITION"),
        ({"put": "test:site=mars"}, "matches no image"),
        ({"put": "test:site~*"}, "no image for train"),
        ({"put": "test:town=far"}, "choose from patient, site"),
        ({"put": [PUT, "val:site=far"]}, "belongs to test"),
        ({"put": [PUT, "val:patient=p001", "train:patient=p002"]}, "no split is left"),
        ({"put": PUT, "ratios": "70/15/15"}, "--ratios train=70,val=15"),
        ({"put": "val:site=far", "folds": 3}, "folds take the place of val"),
        ({"freeze": "holdout"}, "choose from train, val, test"),
        ({"freeze": "test", "ratios": "90/10"}, "choose from train, val, or none"),
        ({"freeze": "test", "ratios": "test=1"}, "--freeze none"),
        ({"balance_by": "patient"}, "belongs in --group-by"),
        ({"balance_by": "site", "ratios": "train=1"}, "nothing to steer"),
    ],
)
def test_what_cannot_take_effect_stops(tmp_path, options, message):
    with pytest.raises(PrepError, match=message):
        run(tmp_path, NEAR + FAR, **options)


@pytest.mark.parametrize("options", [{"put": PUT}, {"balance_by": "site"}])
def test_steering_a_placed_workspace_takes_a_resplit(tmp_path, options):
    run(tmp_path, NEAR + FAR)
    with pytest.raises(PrepError, match="--resplit"):
        run(tmp_path, NEAR + FAR, **options)
    assert len(places(run(tmp_path, NEAR + FAR, resplit=True, **options))) == 70


def test_a_frozen_split_is_filled_once_and_remembered(tmp_path):
    workspace = load(tmp_path, NEAR)
    prep.split(tmp_path, group_by="patient", freeze="test")
    before = result(workspace)
    tested = first_in(before, "test")
    tied = [File("visit.jpg", tested["column:patient"]), File("crop.jpg", "p900", scene=tested["path"])]
    files = [*NEAR, *tied, File("kin.jpg", "p900"), *patients(27, first=100)]
    for _ in range(2):
        load(tmp_path, files)
        summary, rows = prep.split(tmp_path), result(workspace)
        assert inside(rows, "test") == inside(before, "test")
        assert leaks(rows) == {"visit.jpg", "crop.jpg", "kin.jpg"}
        assert (summary.turned_away, sizes(rows)) == (3, {"train": 96, "val": 12, "test": 6})
    assert "frozen" in rows["kin.jpg"]["reason"]
    with pytest.raises(PrepError, match="frozen test split"):
        prep.split(tmp_path, resplit=True, seed=1)
    prep.split(tmp_path, freeze="none")
    assert inside(result(workspace), "test") == inside(before, "test") | leaks(rows)


def test_a_frozen_split_that_shrinks_says_so_once(tmp_path, caplog):
    gone = first_in(run(tmp_path, NEAR, freeze="test"), "test")["path"]
    for _ in range(2):
        run(tmp_path, [file for file in NEAR if file.path != gone], freeze="test")
    assert caplog.text.count("shrunk") == caplog.text.count("test split has shrunk from 6 samples to 5") == 1


def test_a_frozen_split_that_has_lost_every_file_stops(tmp_path):
    run(tmp_path, NEAR)
    with pytest.raises(PrepError, match="none of its files left"):
        run(tmp_path, [replace(file, content=file.path + " again") for file in NEAR], freeze="test")


_FILES = st.builds(
    File,
    path=st.just(""),
    patient=st.sampled_from(["", "p000", "p001", "p002", "p030", "p031", "q1", "q2"]),
    site=st.sampled_from(["near", "far"]),
    scene=st.sampled_from([None, "s", "p003_0.jpg", "p032_0.jpg"]),
)


@settings(max_examples=6)
@given(
    months=st.lists(st.lists(_FILES, max_size=6), min_size=2, max_size=2),
    put=st.sampled_from([(), PUT, "train:site=near", "holdout:site=far"]),
    freeze=st.sets(st.sampled_from(["train", "val", "test"])),
)
def test_nothing_leaks_moves_or_enters_a_frozen_split(tmp_path_factory, months, put, freeze):
    work, files, before = tmp_path_factory.mktemp("work"), [*NEAR[:20], *FAR, *patients(4, first=60)], None
    for month in months:
        files += [replace(file, path=f"new{len(files) + i}.jpg") for i, file in enumerate(month)]
        rows = run(work, files, put=put, freeze=freeze, on_leak="withhold")
        assert not spanning(rows, "column:patient") | spanning(rows, "cluster")
        for path, (split, _) in places(rows).items():
            if put:
                assert (split == put.partition(":")[0]) == put.endswith(f"={rows[path]['column:site']}")
            if before and path in before:
                assert before[path][0] == split
            elif before and split in freeze:
                assert path not in paths(files[-len(month) :] if month else [])
        before = places(rows)


def test_a_column_is_balanced_beside_the_label_in_splits_and_folds(tmp_path):
    files = [
        replace(file, site="F" if i < 40 else "M", label="ab"[i // 2 % 2])
        for i, file in enumerate(patients(100))
    ]
    workspace = load(tmp_path, files)
    summary = prep.split(tmp_path, group_by="patient", balance_by="SITE", folds=3, put="holdout:patient=p099")
    women = Counter(place for path, place in places(result(workspace)).items() if path < "p020")
    assert women == {("test", None): 4, ("train", 0): 12, ("train", 1): 12, ("train", 2): 12}
    assert summary.balance["site"].shares["test"] in (0.2, 0.8)
    recorded = workspace.last("split").settings
    assert (recorded["balance_by"], recorded["put_splits"]) == (["site"], ["holdout"])
    assert "p099" not in json.dumps(recorded)  # the settings are published


@pytest.mark.parametrize(
    ("name", "cells", "names"),
    [
        ("sex", ["F", " F", "M", "", "NA", "F|M"], ["F", "M"]),
        ("age", [f"{i:03}Y" for i in range(20)] + ["unknown"], ["0 to 9", "10 to 19", "unknown"]),
        (
            "taken",
            [f"2024-01-{i:02}" for i in range(1, 25)],
            ["20240101 to 20240112", "20240113 to 20240124"],
        ),
        ("site_id", list(map(str, range(20))), list(map(str, range(20)))),
    ],
)
def test_the_values_of_a_column(name, cells, names):
    table = pa.table({f"column:{name}": cells})
    found = balanced_values(
        table, named(name, table.column_names), pa.repeat(True, len(cells)).to_numpy(False)
    )
    assert found.names.to_pylist() == [*names, "(blank)"]
    assert found.values.sum(axis=1).min() == 1


def test_a_table_is_steered_and_its_options_do_not_lapse(tmp_path):
    def split(count, **options):
        rows = (f"{i}.jpg,{'ab'[i % 2]},{'far' if i % 10 == 9 else 'near'}\n" for i in range(count))
        (tmp_path / "t.csv").write_text("file,label,site\n" + "".join(rows))
        prep.split(tmp_path / "t.csv", out=tmp_path / "out.csv", **options)
        with (tmp_path / "out.csv").open() as file:
            return Counter((row["site"], row["split"]) for row in csv.DictReader(file))

    first = split(100, put=PUT, freeze="test")
    assert first == {("near", "train"): 81, ("near", "val"): 9, ("far", "test"): 10}
    with pytest.raises(PrepError, match="--freeze none"):
        split(200, put=PUT)
    assert split(200, put=PUT, freeze="test").items() >= {(("far", "test"), 10), (("far", "leak"), 10)}
    assert split(200, put=PUT, freeze="none")["far", "test"] == 20
