import json
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.exports.folder import class_folders
from prep.format import ShardError, SplitReader
from tests.helpers import digests, put, put_pictures, tar_samples
from tests.targets.support import saved

NAMES = [f"{'ab'[i % 2]}/{i}.jpg" for i in range(10)]


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)
    put(tmp_path / "src/a/0.txt", "a caption")
    return tmp_path / "src"


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


def example_class():
    """`tf.train.Example`, declared to the real protocol buffer library."""
    from google.protobuf import descriptor_pb2, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in {
        "BytesList": [("value", 1, field.TYPE_BYTES, True)],
        "Int64List": [("value", 1, field.TYPE_INT64, True)],
        "Feature": [("bytes_list", 1, "BytesList", False), ("int64_list", 3, "Int64List", False)],
        "Entry": [("key", 1, field.TYPE_STRING, False), ("value", 2, "Feature", False)],
        "Features": [("feature", 1, "Entry", True)],
        "Example": [("features", 1, "Features", False)],
    }.items():
        message = file.message_type.add(name=name)
        for field_name, number, kind, repeated in fields:
            typed = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            message.field.add(name=field_name, number=number, label=label, **typed)
    return message_factory.GetMessages([file])["Example"]


def examples(path):
    content, parse = path.read_bytes(), example_class().FromString
    while content:
        (length,) = struct.unpack_from("<Q", content)
        record = content[12 : 12 + length]
        for data, at in ((content[:8], 8), (record, 12 + length)):
            crc = crc32c(data)
            assert struct.unpack_from("<I", content, at)[0] == ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32
        yield {
            e.key: [*e.value.bytes_list.value, *e.value.int64_list.value]
            for e in parse(record).features.feature
        }
        content = content[16 + length :]


def test_tfrecord_holds_what_the_tars_do(tmp_path, source):
    put_pictures(source, ["loose.jpg"], 50)
    prep.resize("src", "work")
    prep.shard("work", "wds")
    prep.shard("work", "out", format="tfrecord")
    found = [
        (e["image"], e["meta"], e["text"], e["label"], e["width"])
        for e in examples(tmp_path / "out/train-000000.tfrecord")
    ]
    assert found == [
        ([s["jpg"]], [s["json"]], [s["txt"]], [int(s["cls"])], [64]) for s in tar_samples("wds").values()
    ]
    assert [-1] in [example[3] for example in found]
    assert prep.verify("out").problems == []


def test_image_folder_reads_the_folder_export(tmp_path, source):
    from torchvision.datasets import ImageFolder

    for name in NAMES:
        put(tmp_path / "masks" / name.replace(".jpg", ".png"), Image.new("L", (64, 48), 1))
    prep.run("src", "out", format="folder", masks="masks", ratios="train=6,val=4")
    seen = {}
    for split in ("train", "val"):
        for file, label in ImageFolder(f"out/{split}").samples:
            seen[json.loads((tmp_path / file).with_suffix(".json").read_text())["path"]] = "ab"[label]
    assert seen == {name: name[0] for name in NAMES}
    assert len(list(tmp_path.glob("out/masks/*/*.png"))) == len(NAMES)
    with pytest.raises(ShardError, match="ImageFolder"):
        SplitReader("out", "train")


def test_a_folder_export_is_verified_mended_and_updated(tmp_path, source):
    prep.resize("src", "work")
    prep.shard("work", "out", format="folder")
    before = digests("out")
    image = next(tmp_path.glob("out/train/a/*.jpg"))
    image.write_bytes(image.read_bytes()[::-1])
    assert [image.name in problem for problem in prep.verify("out").problems] == [True]
    prep.shard("work", "out", format="folder")
    assert digests("out") == before
    put(tmp_path / "out/train/a/notes.md", "mine")
    prep.shard("work", "out", format="wds")
    assert [name for name in digests("out") if name.startswith("train/")] == ["train/a/notes.md"]


def test_an_update_of_a_folder_export_keeps_its_arrays(tmp_path, source):
    for name in NAMES:
        put(tmp_path / "depth" / name.replace(".jpg", ".npy"), saved(np.ones((48, 64), np.float32)))
    prep.resize("src", "work", pair="depth=depth", workers=1)
    for seed in (0, 1):
        prep.shard("work", "out", format="folder", seed=seed)
    assert len(list(tmp_path.glob("out/depths/train/*.npy"))) == len(NAMES)
    prep.shard("work", "out", format="wds")
    assert not (tmp_path / "out/depths").exists()


@given(st.lists(st.text("aA./\\%é 0", min_size=1) | st.just("x" * 300), unique=True))
def test_class_names_become_distinct_harmless_folders(classes):
    folders = class_folders(classes)
    assert len({folder.casefold() for folder in folders}) == len(classes)
    assert not any(
        "/" in folder or folder.startswith(".") or len(folder.encode()) > 255 for folder in folders
    )
