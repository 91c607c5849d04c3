import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.sources.layout.folders import read_folders


def meanings(folders, **options):
    found = read_folders({folder: tuple(filter(None, folder.split("/"))) for folder in folders}, **options)
    return {folder: (meaning.given_split, meaning.label) for folder, meaning in found.items()}


LAYOUTS = {
    "flat": {"": (None, None)},
    "flat in a wrapper": {"imgs": (None, None)},
    "classes": {"cat": (None, "cat"), "dog/deep/er": (None, "dog")},
    "loose beside one class": {"": (None, None), "cat": (None, "cat")},
    "a preview beside the wrapper": {"": (None, None), "pets/cat": (None, "cat"), "pets/dog": (None, "dog")},
    "splits": {"Train/cat": ("train", "cat"), "valid/cat": ("val", "cat"), "test": ("test", None)},
    "train alone": {"train/cat": ("train", "cat"), "train/dog": ("train", "dog")},
    "a wrapper called test": {"test/train/a": ("train", "a"), "test/val/a": ("val", "a")},
    "trains are vehicles": {"bus": (None, "bus"), "train": (None, "train")},
    "a class in a split called train": {
        "train/train": ("train", "train"),
        "train/bus": ("train", "bus"),
        "val/train": ("val", "train"),
    },
    "doubled splits": {"train/train/a": ("train", "a"), "test/test": ("test", None)},
    "longer names": {"train_images": ("train", None), "test_images": ("test", None)},
    "camel case": {"TrainSet/a": ("train", "a"), "TestSet/a": ("test", "a")},
    "alike names": {"seg_train/a": ("train", "a"), "seg_test/a": ("test", "a"), "seg_pred": (None, None)},
    "unlike names": {
        "train_station": (None, "train_station"),
        "test_tube": (None, "test_tube"),
        "x": (None, "x"),
    },
    "years": {"train2017": ("train", None), "val2017": ("val", None)},
    "images below splits": {"train/images": ("train", None), "valid/images": ("val", None)},
    "splits below images": {"images/train": ("train", None), "images/val": ("val", None)},
    "splits below classes": {"a/train": ("train", "a"), "a/test": ("test", "a"), "b/train": ("train", "b")},
    "a folder beside the splits": {
        "train/a": ("train", "a"),
        "test/a": ("test", "a"),
        "extra/a": (None, "a"),
    },
}


@pytest.mark.parametrize("expected", LAYOUTS.values(), ids=LAYOUTS)
def test_usual_layouts(expected):
    assert meanings(expected) == expected


@given(st.sampled_from(list(LAYOUTS.values())), st.lists(st.sampled_from(["x", "my data"]), max_size=2))
def test_wrapping_folders_change_nothing(layout, wrappers):
    wrapped = {"/".join([*wrappers, folder]): meaning for folder, meaning in layout.items()}
    assert meanings(wrapped) == wrapped


def test_the_only_class_of_a_separate_split_is_no_wrapper():
    assert meanings(["x/cat"], split="val", classes={"cat", "dog"}) == {"x/cat": ("val", "cat")}
