"""Annotations in each format, and what `prep` stores of them."""

import json

import prep
from prep.format.manifest import open_dataset
from tests.helpers import put, tar_samples


def coco(images, notes, categories=("cat", "dog")):
    """`images` are names or records, 64×48 unless they say. Both kinds of id count from 1."""
    listed = [{"file_name": one} if isinstance(one, str) else one for one in images]
    classes = [{"name": one} if isinstance(one, str) else one for one in categories]
    return json.dumps(
        {
            "images": [{"id": at, "width": 64, "height": 48, **one} for at, one in enumerate(listed, 1)],
            "annotations": [
                {"id": 90 + at, "image_id": 1, "category_id": 1, **one} for at, one in enumerate(notes)
            ],
            "categories": [{"id": at, **one} for at, one in enumerate(classes, 1)],
        }
    )


def voc(*objects, size=(64, 48)):
    box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    parts = "".join(
        f"<object><name>{name}</name>{box.format(*corners)}</object>" for name, *corners in objects
    )
    return "<annotation><size><width>{}</width><height>{}</height></size>{}</annotation>".format(*size, parts)


def labelme(*shapes):
    keys = ("label", "shape_type", "points", "group_id")
    shapes = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return json.dumps({"shapes": shapes, "imagePath": "x", "imageWidth": 64, "imageHeight": 48})


def put_all(root, files):
    for name, content in files.items():
        put(root / name, content)
    return root


def resize(tmp_path, **options):
    return prep.resize(tmp_path / "src", tmp_path / "work", workers=1, **options)


def stored(tmp_path, **options):
    """The field, and by path each sample's `KEY.objects.json`, with the `names` of its labels."""
    if resize(tmp_path, **options).given_splits:
        prep.split(tmp_path / "work", no_dedupe=True)
    prep.shard(tmp_path / "work", tmp_path / "out")
    field = open_dataset(str(tmp_path / "out"))[1].schema["objects"]
    members = {path: json.loads(own["objects.json"]) for path, own in tar_samples(tmp_path / "out").items()}
    return field, {
        path: {**own, "names": [field.classes[at] for at in own["labels"]]} for path, own in members.items()
    }


def boxes(samples):
    return {
        path: [(name, *box) for name, box in zip(own["names"], own["boxes"], strict=True)]
        for path, own in samples.items()
    }
