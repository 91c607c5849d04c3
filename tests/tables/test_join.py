"""Each image gets its own row, never another's; what is in doubt is an error."""

import json
import logging
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError
from prep.sources.annotations.tables import Asked, Located, join_labels
from prep.sources.annotations.tables.matching import match, tidy
from prep.splits import split_name
from tests.helpers import put

COMPETITION = ["test/1.jpg", "test/2.jpg", "train/1.jpg", "train/2.jpg", "train/3.jpg"]


def join_in(folder, paths, tables, path_col=None, label_cols=()):
    tables = tables if isinstance(tables, dict) else {"labels.csv": tables}
    files = [Located(put(folder / name, text)) for name, text in tables.items()]
    splits = [split_name(path.partition("/")[0]) for path in paths]
    return join_labels(paths, splits, files, Asked(path_col, label_cols))


@pytest.fixture
def join(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    return lambda *args, **options: join_in(tmp_path, *args, **options)


def labels(joined):
    """One character or word for each image: its labels, or `-`."""
    return " ".join("|".join(row) if row else "-" for row in joined.labels.to_pylist())


SPELLINGS = [
    lambda path: path,
    lambda path: f"./{path}",
    lambda path: "C:\\data\\" + path.replace("/", "\\"),
    lambda path: f"https://example.org/{path}".upper(),
    lambda path: unicodedata.normalize("NFD", path),
    lambda path: path.replace(" ", "\xa0"),
    lambda path: path.removesuffix(".jpg"),
    lambda path: path.replace(".jpg", ".png"),
    lambda path: path.partition("/")[2],
    lambda path: "elsewhere/" + path.partition("/")[2],
]


@given(
    places=st.lists(
        st.tuples(st.sampled_from(["a", "b", "é"]), st.sampled_from(["007", "7", "1e3", "a.b", "x 1", "né"])),
        min_size=1,
        unique=True,
    ),
    spell=st.sampled_from(SPELLINGS),
    data=st.data(),
)
def test_every_spelling_of_a_path_finds_its_own_file(tmp_path_factory, places, spell, data):
    paths = [f"imgs/{folder}/{stem}.jpg" for folder, stem in places]
    listed = data.draw(st.lists(st.sampled_from(range(len(paths))), min_size=1, unique=True))
    text = "path,label\n" + "".join(f"{spell(paths[i])},c{i}\n" for i in listed)
    joined = join_in(tmp_path_factory.mktemp("spelt"), paths, text)
    assert labels(joined).split() == [f"c{i}" if i in listed else "-" for i in range(len(paths))]
    assert joined.matched.tolist() == [i in listed for i in range(len(paths))]
    assert joined.rows_without_file == 0


@pytest.mark.parametrize(
    ("paths", "rows", "found", "lost"),
    [
        (["1.jpg", "a/1.jpg"], "1.jpg,x", "x -", 0),
        (["A.jpg", "a.jpg"], "a.jpg,x\nA.jpg,y", "y x", 0),
        (["a.jpg", "a.png"], "a.png,x", "- x", 0),
        (["a.jpg"], "a.jpg,x\na.png,y", "x", 1),
        (["a.bc.jpg", "a.jpg"], "a.bc,x\na,y", "x y", 0),
        (["cat/1.jpg", "dog/2.jpg"], "cat/1.jpg,x\ncat/2.jpg,y", "x -", 1),
        (["train/1.jpg", "train/2.jpg"], "old/train_a/1.jpg,x\nold/test_a/2.jpg,y", "x -", 1),
        (["007.jpg", "010.jpg"], "7,x\n10.0,y", "x y", 0),
        (["007.jpg", "010.jpg"], "7,x\n010,y", "- y", 1),
        (["2024-03-01.jpg", "b.jpg"], "2024-03-01,x\n2024-03-02,y", "x -", 1),
        (["a.jpg"], "a.jpg,x\na,x\na.jpg,\n,y", "x", 1),
    ],
)
def test_the_closest_spelling_wins_and_a_missing_file_takes_no_other(join, paths, rows, found, lost):
    joined = join(paths, f"image,label\n{rows}\n")
    assert (labels(joined), joined.rows_without_file) == (found, lost)


@pytest.mark.parametrize(
    ("paths", "rows", "message"),
    [
        (
            ["cat/1.jpg", "dog/1.jpg"],
            "1.jpg,x",
            "line 2 names '1.jpg', which fits both 'cat/1.jpg' and 'dog/1.jpg'",
        ),
        (["1.jpg", "1.png"], "1,x", "fits both '1.jpg' and '1.png'"),
        (["07.jpg", "007.jpg"], "7,x", "fits both"),
        (["train/1.jpg", "test/1.jpg"], "1.jpg,x", "fits both"),
        (["1.jpg"], "a/1.jpg,x\nba/1.jpg,x", "line 2 names 'a/1.jpg' and .* line 3 names 'ba/1.jpg'"),
        (["a.jpg"], "a.jpg,x\n\na,y", "'a.jpg' is given two labels: 'x' in .* line 2 and 'y' in .* line 4"),
        (["a.jpg", "b.jpg"], "img_a,x", "has 'img_a' and the images are 'a.jpg', 'b.jpg'"),
        (["a.jpg", "1234567890123456.jpg"], "a,x\n1.23457E+15,y", "line 3 .* a rounded number"),
        (["a.jpg", "3-1.jpg"], "a,x\n1-Mar,y", "line 3 .* a date"),
    ],
)
def test_doubt_is_an_error_that_shows_the_rows(join, paths, rows, message):
    with pytest.raises(PrepError, match=message):
        join(paths, f"image,label\n{rows}\n")


@pytest.mark.parametrize(
    ("name", "text", "found"),
    [
        ("trainLabels.csv", "id,label\n1,x\n2,y\n", "- - x y -"),
        ("test/_classes.csv", "id,label\n1,x\n", "x - - - -"),
        ("labels.csv", "id,label\n1,x\n3,y\n", "- - x - y"),
        ("labels.csv", "id,label\n1,x\n2,y\n", "x y - - -"),
        ("labels.csv", "id,label,split\n1,x,Testing\n1,y,train\n", "x - y - -"),
        ("train.csv", "id,label\ntest/1.jpg,x\ntrain/1.jpg,y\n", "x - y - -"),
    ],
)
def test_a_name_in_two_splits_goes_to_the_one_that_is_plain(join, name, text, found):
    assert labels(join(COMPETITION, {name: text})) == found


def test_a_training_row_whose_file_is_missing_leaves_the_test_folder_alone(join):
    joined = join(["test/1.jpg", "test/2.jpg", "train/1.png"], {"train.csv": "id,label\n1.jpg,x\n2.jpg,y\n"})
    assert (labels(joined), joined.covered.tolist()) == ("- - x", [False, False, True])
    assert (joined.rows_without_file, joined.classes) == (1, ("x", "y"))


def test_a_table_may_label_a_split_cut_from_its_own_but_not_match_it_by_chance(join):
    tables = {"train.csv": "id,label\na,x\nb,y\n"}
    assert labels(join(["train/a.jpg", "val/b.jpg"], tables)) == "x y"
    with pytest.raises(PrepError, match="named for train, yet fits 1 image of another split"):
        join(["train/a.jpg", "test/b.jpg", "test/c.jpg", "test/d.jpg"], tables)


@pytest.mark.parametrize(
    ("folder", "first", "second", "split"),
    [
        ("", "labels.csv", "test.csv", "test"),
        ("train/", "train.csv", "val_labels.csv", "val"),
        ("", "labels.csv", "blood_test.csv", None),
    ],
)
def test_a_table_named_as_held_out_holds_its_images_out(join, folder, first, second, split):
    joined = join([f"{folder}a.jpg", f"{folder}b.jpg"], {first: "id,label\na,x\n", second: "id,label\nb,y\n"})
    assert joined.splits.to_pylist() == [None, split]


def test_a_table_held_out_under_another_name_is_refused(join):
    with pytest.raises(PrepError, match=r"holdout\.csv looks held out"):
        join(["a.jpg", "b.jpg"], {"train.csv": "id,label\na,x\n", "holdout.csv": "id,label\nb,y\n"})


def test_a_column_spelt_two_ways_in_two_tables_is_one(join):
    tables = {"a.csv": "id,patient_id\na,1\n", "b.csv": "id,PatientID\nb,1\n"}
    assert join(["a.jpg", "b.jpg"], tables).columns["patient_id"].to_pylist() == ["1", "1"]


@pytest.mark.parametrize("marker", ["-", "None"])
def test_what_may_be_a_class_or_a_blank_among_numbers_is_refused(join, marker):
    with pytest.raises(PrepError, match=f"'{marker}' among labels that are numbers"):
        join(["a.jpg", "b.jpg"], f"id,label\na,1\nb,{marker}\n")


def test_folders_that_only_hint_at_splits_settle_ties_but_a_class_called_train_does_not(join):
    tables = {"train.csv": "id,label\n1,x\n"}
    assert labels(join(["test_images/1.jpg", "train_images/1.jpg"], tables)) == "- x"
    with pytest.raises(PrepError, match="fits both"):
        join(["x/car/1.jpg", "x/train/1.jpg"], tables)


def test_only_splits_with_a_row_are_covered_and_the_join_is_reported(join, caplog):
    joined = join(["train/n1/a.jpg", "val/b.jpg", "val/c.jpg", "val/d.jpg"], "id,label\nb,n1\nc,\ngone,n2\n")
    assert joined.covered.tolist() == [False, True, True, True]
    assert joined.matched.tolist() == joined.labelled.tolist() == [False, True, True, False]
    assert joined.labels.to_pylist() == [None, ["n1"], None, None]
    for notice in (
        "1 row without a file, such as 'gone' (line 4)",
        "to be filtered: 'val/d.jpg'",
        "'id' names",
    ):
        assert notice in caplog.text


def test_splits_come_from_a_column_or_from_several_tables_names(join):
    paths = ["a.jpg", "b.jpg", "c.jpg"]
    assert join(paths, "id,Split\na,Valid\nb,\nc,test\n").splits.to_pylist() == ["val", None, "test"]
    named = {"train.csv": "id,label\na,x\n", "test.csv": "id\nb\n"}
    assert join(paths, named).splits.to_pylist() == ["train", "test", None]
    assert join(paths, {"train.csv": named["train.csv"]}).splits.null_count == 3


@pytest.mark.parametrize(
    ("path", "tables", "message"),
    [
        ("a.jpg", "id,split\na,holdout\n", "line 2 has the split 'holdout'"),
        ("train/a.jpg", "id,split\na,test\n", "in test, but its folder puts it in train"),
        ("a.jpg", {"train.csv": "id\na\n", "val.csv": "id\na\n"}, "two splits: 'train' in .*train.csv"),
        (
            "a.jpg",
            {"1.csv": "id,label\na,cat\n", "2.csv": "id,label\na,dog\n"},
            "1.csv line 2 and 'dog' in .*2.csv",
        ),
        (
            "a.jpg",
            {"1.csv": "id,label\na,cat\nb,Dog\n", "2.csv": "id,label\na,cat\nc,dog\n"},
            "'Dog' and 'dog'",
        ),
        ("a.jpg", "id,target,diagnosis\na,1,x\n", "could be the label .*--label-col"),
    ],
)
def test_contradictions_are_errors(join, path, tables, message):
    with pytest.raises(PrepError, match=message):
        join([path], tables)


def test_one_table_may_give_labels_and_another_groups(join):
    tables = {"1.csv": "id,label,Site\na,x,s1\n", "2.csv": "file,patient,site\na.jpg,007,s1\nb.jpg,,s2\n"}
    joined = join(["a.jpg", "b.jpg"], tables, path_col="ID", label_cols=["label"])
    assert (joined.matched.tolist(), joined.labelled.tolist()) == ([True, True], [True, False])
    columns = {name: values.to_pylist() for name, values in joined.columns.items()}
    assert columns == {"Site": ["s1", "s2"], "patient": ["007", ""]}


def test_rows_that_differ_in_another_column_keep_both_values_with_a_warning(join, caplog):
    joined = join(["a.jpg"], "id,label,rater\na,x,Ana\na,x,Bo\na,x,Ana\n")
    assert joined.columns["rater"].to_pylist() == ["Ana|Bo"]
    assert "differ in 'rater'" in caplog.text


@pytest.mark.parametrize(
    ("paths", "tables", "found"),
    [
        (["1.jpg", "2.jpg"], ",label,image\n1,2,2\n2,1,1\n", "1 2"),
        (["1.jpg", "2.jpg"], "id,pic,class\n1,2.jpg,x\n2,1.jpg,y\n", "y x"),
        (["p/1.jpg", "q/1.jpg"], "name,where,label\n1.jpg,q/1.jpg,x\n1.jpg,p/1.jpg,y\n", "y x"),
        (["a.jpg", "b.jpg"], "lesion_id,pic,dx,age\nL1,a,x,3\nL1,b,y,4\n", "x y"),
        (["a.jpg", "b.jpg"], "bild,art\na,x\nb,y\n", "x y"),
        (["a.jpg", "b.jpg"], "a,x\nb,y\n", "x y"),
        (["a.jpg", "b.jpg"], "id,cat,dog,patient_id\na,1,1,p\nb,0,1,q\n", "cat|dog dog"),
        (["a.jpg", "b.jpg"], "id,patient\na,p\nb,q\n", "- -"),
        (["a.jpg", "b.jpg"], "id,age,male,smoker\na,30,1,1\nb,40,0,1\n", "- -"),
        (["cat/a.jpg", "dog/b.jpg"], "id,farm\na,x\nb,y\n", "- -"),
        (["a.jpg", "b.jpg"], {"train.csv": "id,age,grade\na,30,x\n", "test.csv": "id,age\nb,40\n"}, "- -"),
    ],
)
def test_columns_are_guessed_only_when_plain(join, paths, tables, found):
    joined = join(paths, tables)
    assert labels(joined) == found
    assert joined.matched.all()
    assert joined.labelled.any() == (found != "- -")


def test_two_columns_naming_different_images_need_a_choice(join):
    paths, text = ["a.jpg", "b.jpg"], "left,right,label\na.jpg,b.jpg,x\n"
    with pytest.raises(PrepError, match=r"'left', 'right'.*--path-col"):
        join(paths, text)
    assert labels(join(paths, text, path_col="right")) == "- x"


@pytest.mark.parametrize("options", [{"path_col": "imgae"}, {"label_cols": ["label", "lable"]}])
def test_a_misspelt_column_is_shown_beside_the_real_ones(join, options):
    with pytest.raises(PrepError, match=r"no column '(imgae|lable)'; choose from 'image', 'label'"):
        join(["a.jpg"], "image,label\na,x\n", **options)


def test_label_col_none_leaves_the_labels_to_the_folders(join):
    joined = join(["cat/a.jpg"], "image,label\na,x\n", label_cols=["none"])
    assert (joined.labelled.tolist(), list(joined.columns)) == ([False], ["label"])


def test_captions_are_joined_by_newlines_from_any_source(join):
    coco = {
        "images": [{"id": i, "file_name": f"{name}.jpg", "width": 9} for i, name in enumerate("abc")],
        "annotations": [
            {"image_id": i, "caption": text} for i, text in [(0, "One \n"), (1, "3"), (0, "Two")]
        ],
    }
    for text in (
        json.dumps(coco),
        "image,caption\na,One\nb,3\nc,\na,Two\n",
        json.dumps(
            [{"image": "a", "captions": ["One", "Two"]}, {"image": "b", "captions": "3"}, {"image": "c"}]
        ),
    ):
        joined = join(["a.jpg", "b.jpg", "c.jpg"], text)
        assert joined.texts.to_pylist() == ["One\nTwo", "3", None]
        assert joined.matched.all()
        assert not joined.labelled.any()
        assert "width" not in joined.columns


def test_coco_without_geometry_gives_classes(join):
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg"}, {"id": 2, "file_name": "b.jpg"}],
        "categories": [{"id": 5, "name": "fox"}],
        "annotations": [{"image_id": 2, "category_id": 5}],
    }
    assert labels(join(["a.jpg", "b.jpg"], json.dumps(coco))) == "- fox"


@pytest.mark.parametrize("zone", [-1, 0, 2])
def test_rows_find_their_own_files_in_any_zone(zone):
    keys, paths = (tidy(pa.array(names)) for names in (["b.jpg", "c.jpg"], ["x/a.jpg", "x/b.jpg"]))
    assert match(keys, paths, (np.full(2, zone), np.full(2, zone))).file.tolist() == [1, -1]
