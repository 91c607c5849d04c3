"""Labels that are measurements, and the further targets of `--field`."""

import json
import math
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import prep
from loaders import Mix, ShardDataset, ShardLoader
from prep.columns import ranges_of
from prep.sources.annotations.tables.numbers import judge, read_numbers
from tests.helpers import command, put, put_pictures, rows, tar_samples, texture
from tests.targets.support import run, with_table

SITES = ["torso", "head", "arm"]
HEADS = ["age:number", "Körper teil:class"]


def numbers(*cells):
    return read_numbers(pa.array(cells), "x", lambda row: f"line {row}", "drop it").to_pylist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["1.5", "-2", "+.5", "1e-05", "\u22123", "", "NA", "nan"],
            [1.5, -2, 0.5, 1e-5, -3, None, None, None],
        ),
        (["1,5", "1,234", "7"], [1.5, 1.234, 7]),
        (["0,123", "1,234"], [0.123, 1.234]),
        (["1,234.5", "12,000"], [1234.5, 12000]),
        (["1.234,5", "12.000"], [1234.5, 12000]),
        (["1,234,567", "1,000"], [1234567, 1000]),
        (["1\u202f234,5", "1'000"], [1234.5, 1000]),
        (["1.234", "12.000"], [1.234, 12]),
    ],
)
def test_numbers_are_read_as_people_save_them(cells, expected):
    assert numbers(*cells) == expected


@pytest.mark.parametrize("odd", ["12kg", "5%", "inf", "1.2.3", "1,5", "1e999", "1e39", "#DIV/0!", "<3", "."])
def test_a_cell_that_is_no_number_is_named(odd):
    with pytest.raises(prep.PrepError, match=r"line 2 has .* in 'x'"):
        numbers("0.5", "1.25", odd)


def test_a_comma_that_may_mean_either_is_not_guessed():
    with pytest.raises(prep.PrepError, match="decimals or thousands"):
        numbers("900", "1,234")


@pytest.mark.parametrize(
    ("name", "cells", "verdict"),
    [
        ("steering", [0.5, -0.25, 0], "number"),
        ("label", [0.5, 1, "NA"], "number"),
        ("label", ["0.0", "1.0", "2.0"], "class"),
        ("label", range(1, 200), "class"),
        ("label", [*range(0, 3000, 100)] * 2, "class"),
        ("level", range(5), "class"),
        ("landmark", range(100), "class"),
        ("landmark_id", range(0, 3000, 7), "class"),
        ("diagnosis", ["250.01", "401.9"], "class"),
        ("class_index", range(0, 3000, 7), "class"),
        ("body_mass_index", [22.3, 25, 30.9], "number"),
        ("tags", ["1,2", "3", "2,5"], "class"),
        ("zip", [f"{n:05}" for n in range(0, 3000, 7)], "class"),
        ("model", ["1.5", "alpha", "beta"], "class"),
        ("Patient Age", range(100), "number"),
        ("age", range(3), "class"),
        ("age", [23, 61], "number"),
        ("price", ["$3", "$12.50"], "number"),
        ("gain", [f"{n}.5%" for n in range(30)], "number"),
        ("target", [0.5, 1.25, "(3.5)"], "number"),
        ("scanner", ["1.5T", "3T"], "class"),
        ("age", ["0-9", "10-19", "20-29", "30+"], "class"),
        ("Pawpularity", range(1, 101), "unsure"),
        ("target", range(1000, 90000, 777), "unsure"),
    ],
)
def test_measurements_are_told_from_class_ids(name, cells, verdict):
    assert judge(name, [pa.array(map(str, cells))]) == verdict


@given(st.lists(st.none() | st.just(0.0) | st.floats(-9, 9, width=32), max_size=200))
def test_ranges_never_overlap_and_equal_numbers_share_one(values):
    ranges = {}
    for value, names in zip(values, ranges_of(pa.array(values, pa.float64())).to_pylist(), strict=True):
        assert (value is None) == (names is None)
        if names:
            ranges.setdefault(*names, []).append(value)
    ordered = sorted(map(sorted, ranges.values()))
    assert len(ordered) <= 10
    assert all(low[-1] < high[0] for low, high in zip(ordered, ordered[1:], strict=False))  # noqa: RUF007


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """100 angles, of which the last is blank, with ages and sites that have blanks too."""
    folder = tmp_path_factory.mktemp("numbers")
    cells = [
        (
            f"{n * n / 8 - 3}".replace(".", ",") if n < 99 else "",
            f"{n},5" if n % 10 else "",
            SITES[n % 3] * (n > 2),
        )
        for n in range(100)
    ]
    table = with_table(folder, ["angle", "age", "Körper teil"], cells, ";")
    return folder, run(folder, labels=table, field=HEADS)


def test_each_quantile_is_split_by_the_ratios(made):
    listed = rows(made[0] / "out.work")
    for start in range(0, 90, 30):
        splits = [listed[f"{n}.jpg"]["split"] for n in range(start, start + 30)]
        assert 2 <= splits.count("val") <= 4
        assert 2 <= splits.count("test") <= 4


def test_the_loader_gives_floats_and_ids(made):
    fields = {"y": "label", "age": "age", "site": "Körper teil", "path": "path"}
    dataset = ShardDataset(made[0] / "out", ["train", "val", "test"], fields=fields, unlabelled="keep")
    (batch,) = ShardLoader(dataset, 100, num_workers=0)
    at = [int(path[:-4]) for path in batch["path"]]
    assert (batch["y"].dtype, batch["age"].dtype, batch["site"].dtype) == (
        torch.float32,
        torch.float32,
        torch.int64,
    )
    np.testing.assert_array_equal(batch["y"], [n * n / 8 - 3 if n < 99 else math.nan for n in at])
    np.testing.assert_array_equal(batch["age"], [n + 0.5 if n % 10 else math.nan for n in at])
    names = [*dataset.field_classes["Körper teil"], ""]
    assert [names[site] for site in batch["site"]] == [SITES[n % 3] * (n > 2) for n in at]
    assert type(dataset[0]["y"]) is float
    np.testing.assert_array_equal(dataset.table["label"], dataset.targets)
    assert dataset.table["age"].type == pa.float64()


def test_a_blank_label_never_reaches_the_loss_unasked(made):
    split = rows(made[0] / "out.work")["99.jpg"]["split"]
    with pytest.raises(ValueError, match="unlabelled='skip'"):
        ShardLoader(ShardDataset(made[0] / "out", split), 4, num_workers=0)
    assert not np.isnan(ShardDataset(made[0] / "out", split, unlabelled="skip").targets).any()


def test_target_transform_takes_the_label_and_no_other_target(made):
    plain = ShardDataset(made[0] / "out", fields=("age", "label"), unlabelled="skip")
    halved = ShardDataset(
        made[0] / "out", "train", None, lambda y: y / 2, fields=plain.fields, unlabelled="skip"
    )
    assert halved[0] == (plain[0][0], plain[0][1] / 2)


def test_other_readers_get_plain_json_and_no_class_id(made):
    samples = tar_samples(made[0] / "out")
    meta = json.loads(samples["10.jpg"]["json"], parse_constant=pytest.fail)
    assert (meta["label"], meta["age"], meta["Körper teil"]) == (9.5, None, "head")
    assert samples["10.jpg"].keys() == {"jpg", "json"}
    assert json.loads((made[0] / "out/manifest.json").read_text())["version"] == 2
    assert not prep.verify(made[0] / "out").problems


def test_the_summary_the_list_and_the_report_show_them(made):
    folder, summary = made
    assert "label: 99 with a number, from -3 to 1197.5" in "\n".join(summary.resize.lines())
    assert not summary.resize.private_columns
    header, first, *_ = command("list", folder / "out.work").stdout.splitlines()
    assert header.endswith(",age,Körper teil")
    assert ",-3.0," in first
    page = (folder / "out.work/report.html").read_text()
    assert page.index("-3 to ") < page.index(" to 1197.5")


def test_parquet_has_a_column_of_floats(made, tmp_path):
    shutil.copytree(made[0] / "out.work", tmp_path / "work")
    prep.shard(tmp_path / "work", tmp_path / "hub", format="parquet")
    table = pq.read_table(tmp_path / "hub/data").sort_by("path")
    assert (table["label"][0].as_py(), table["age"].null_count) == (-3, 10)


def test_a_dataset_of_ours_is_a_source_with_the_same_targets(made, tmp_path):
    prep.resize(made[0] / "out", tmp_path / "work", workers=1)
    before, after = (
        {path: (row["label"], row["age"], row["Körper teil"]) for path, row in rows(work).items()}
        for work in (made[0] / "out.work", tmp_path / "work")
    )
    assert after == before


def test_it_asks_about_whole_numbers_and_keeps_the_answer(tmp_path):
    table = with_table(tmp_path, ["appeal"], [[n * 7 + 5] for n in range(24)])
    with pytest.raises(prep.PrepError, match="--label-kind"):
        run(tmp_path, labels=table)
    assert len(run(tmp_path, labels=table, label_kind="class").resize.classes) == 24
    assert len(run(tmp_path, label_kind="none").resize.classes) == 24
    assert run(tmp_path, label_kind="number").resize.decoded == 0
    assert rows(tmp_path / "out.work")["1.jpg"]["label"] == 12


def test_class_ids_of_a_field_stay_as_it_grows_and_unite_in_a_mix(tmp_path):
    one, other = tmp_path / "one", tmp_path / "other"
    options = {"field": ["site:class"], "ratios": "train=1"}
    run(one, labels=with_table(one, ["site"], [["leg"], ["torso"]]), **options)
    cells = [["leg"], ["torso"], ["arm"]]
    run(one, labels=with_table(one, ["site"], cells))
    run(other, labels=with_table(other, ["site"], [["head"], ["arm"], [""]]), **options)
    mix = Mix([ShardDataset(root / "out", fields=("site", "path")) for root in (one, other)])
    assert mix.field_classes == {"site": ["leg", "torso", "arm", "head"]}
    assert sorted((mix[at] for at in range(3, 6)), key=lambda sample: sample[1]) == [
        (3, "0.jpg"),
        (2, "1.jpg"),
        (-1, "2.jpg"),
    ]


def test_copies_with_other_numbers_conflict_and_a_blank_one_goes(tmp_path):
    table = with_table(tmp_path, ["mass"], [[1.5], [2.5], [""], [3.5]])
    for number, seed in enumerate([0, 0, 2, 2]):
        put(tmp_path / f"src/{number}.jpg", texture(seed))
    run(tmp_path, labels=table)
    listed = list(rows(tmp_path / "out.work").values())
    assert "its labels differ" in listed[0]["reason"]
    assert [row["status"] for row in listed[2:]] == ["duplicate", "kept"]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("age", "COLUMN:number or COLUMN:class"),
        ("height:number", "my_height=height:number"),
        ("weight:number", "1 column: age"),
        ("age:number", r"1.jpg has 'old' in 'age'"),
    ],
)
def test_a_field_that_cannot_be_read_stops_the_run(tmp_path, field, message):
    table = with_table(tmp_path, ["label", "age"], [["a", 1], ["b", "old"]])
    with pytest.raises(prep.PrepError, match=message):
        run(tmp_path, labels=table, field=[field])


def test_numbers_beside_class_folders_stop_the_run(tmp_path):
    put_pictures(tmp_path / "src", ["train/cat/1.jpg", "train/dog/2.jpg", "val/3.jpg"])
    with pytest.raises(prep.PrepError, match=r"train/cat/1\.jpg has the class 'cat'"):
        run(tmp_path, labels=put(tmp_path / "val.csv", "file,target\n3.jpg,0.5\n"))


def test_a_table_alone_is_split_by_quantile_too(tmp_path):
    table = put(tmp_path / "t.csv", "file,target\n" + "".join(f"{n}.jpg,{n / 7}\n" for n in range(100)))
    prep.split(table, out=tmp_path / "o.csv")
    lines = (tmp_path / "o.csv").read_text().splitlines()[1:]
    assert {sum(",val" in line for line in lines[start : start + 10]) for start in range(0, 100, 10)} == {1}
