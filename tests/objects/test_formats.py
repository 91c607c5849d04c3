"""Each format, as its tools write it, gives the same objects, and a fault in one is named."""

import base64
import json
import shutil

import pytest
from PIL import Image
from pycocotools import mask as run_lengths

import prep
from tests.helpers import encoded, put_pictures, rows
from tests.objects.support import boxes, coco, labelme, put_all, resize, stored, voc

CAT, DOG = ("cat", 8, 6, 24, 30), ("dog", 32, 12, 64, 48)
NOTES = [{"bbox": [8, 6, 16, 24]}, {"bbox": [32, 12, 40, 40], "category_id": 2}]
LINES = "0 0.25 0.375 0.25 0.5\r\n\r\n1 0.75 0.625 0.5 0.75"
SHAPES = [("cat", "rectangle", [[24, 30], [8, 6]]), ("dog", "polygon", [[32, 12], [64, 12], [40, 48]])]
TITLED = [{"name": "cat", "supercategory": "pets"}, "dog", {"id": 0, "name": "pets", "supercategory": "none"}]
FORMATS = {
    "COCO": {"annotations/instances.json": coco(["a.jpg", "b.jpg"], NOTES)},
    "COCO from Windows": {"x.json": coco(["C:\\x\\a.jpg", "C:\\x\\b.jpg"], NOTES).encode("utf-16")},
    "COCO with NaN": {"x.json": coco(["a.jpg", "b.jpg"], [{**one, "area": float("nan")} for one in NOTES])},
    "Roboflow's COCO": {"images/_annotations.coco.json": coco(["a.jpg", "b.jpg"], NOTES, TITLED)},
    "VOC": {"Annotations/a.xml": voc(CAT, DOG), "Annotations/b.xml": voc()},
    "VOC without a size": {"images/a.xml": "\ufeff\n" + voc(CAT, DOG, size=(0, 0))},
    "YOLO": {"labels/a.txt": LINES, "data.yaml": "names:\n  0: cat\n  1: dog"},
    "Darknet": {"images/a.txt": LINES, "images/b.txt": "", "obj.names": "cat\ndog\n"},
    "LabelMe": {"images/a.json": labelme(*SHAPES)},
    "LabelMe apart": {"annotations/a.json": labelme(*SHAPES)},
    "corners": {
        "x.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\n"
        "a.jpg,64,48,cat,8,6,24,30\na.jpg,64,48,dog,32,12,64,48"
    },
    "sizes": {"x.csv": "image;kind;x;y;w;h\na.jpg;cat;8,0;6;16;24\na.jpg;dog;32;12;32;36\nb.jpg;;;;;"},
    "fractions": {
        "x.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.125,.375,.125,.625\na,dog,.5,1,.25,1"
    },
    "lists": {"x.csv": 'file,bbox_xywh,label\na.jpg,"[8, 6, 16, 24]",cat\na.jpg,"[32, 12, 32, 36]",dog'},
    "RetinaNet": {"x.csv": "a.jpg,8,6,24,30,cat\na.jpg,32,12,64,48,dog\nb.jpg,,,,,"},
    "two at once": {"Annotations/a.xml": voc(CAT, DOG), "labels/a.txt": LINES},
}


@pytest.fixture
def src(tmp_path):
    return put_pictures(tmp_path / "src", ["images/a.jpg", "images/b.jpg"])


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_found_and_an_image_without_objects_stays(tmp_path, src, name, caplog):
    put_all(src, FORMATS[name])
    field, samples = stored(tmp_path)
    assert field.classes == ("cat", "dog")
    assert boxes(samples) == {"images/a.jpg": [CAT, DOG], "images/b.jpg": []}
    assert "Not read" not in caplog.text


@pytest.mark.parametrize("name", ["COCO", "VOC", "corners"])
def test_a_zip_reads_like_a_folder(tmp_path, src, name):
    archive = shutil.make_archive(tmp_path / "all", "zip", put_all(src, FORMATS[name]))
    assert prep.resize(archive, tmp_path / "work", workers=1).objects == 2


def test_our_own_shards_keep_their_objects(tmp_path, src):
    crowd = {"iscrowd": 1, "segmentation": {"size": [48, 64], "counts": [480, 96, 2496]}}
    put_all(src, {"x.json": coco(["a.jpg", "b.jpg"], [*NOTES, crowd])})
    first = stored(tmp_path)
    shutil.copytree(tmp_path / "out", tmp_path / "again/src")
    assert stored(tmp_path / "again") == first


def one_note(**keys):
    return {"x.json": coco(["a.jpg", "b.jpg"], [NOTES[0], {"bbox": [1, 2, 3, 4], **keys}])}


ITEM = r"x.json: annotations\[1\] \(id 91\) "
BOMB = '<!DOCTYPE a [<!ENTITY e "cat">]>' + voc(("&e;", 1, 2, 3, 4))
FAULTS = {
    ITEM + "has a bbox of 3": one_note(bbox=[1, 2, 3]),
    ITEM + r"is malformed.*bbox\[0\]": one_note(bbox=[float("nan"), 2, 3, 4]),
    ITEM + "has the category_id 7": one_note(category_id=7),
    ITEM + "has the image_id 7": one_note(image_id=7),
    ITEM + "has no bbox": one_note(bbox=[]),
    ITEM + "has an outline of 7": one_note(segmentation=[[1] * 7]),
    ITEM + "has 4 numbers for 1 keypoint": one_note(keypoints=[1] * 4),
    ITEM + "has run lengths": one_note(segmentation={"size": [48, 64], "counts": "52"}),
    ITEM + "has a mask of 4×4": one_note(segmentation={"size": [4, 4], "counts": [16]}),
    "x.json line 1 is not valid JSON": {"x.json": one_note()["x.json"][:-40]},
    "x.json and y.json give images/a.jpg different objects": {
        **one_note(),
        "y.json": one_note(bbox=[5] * 4)["x.json"],
    },
    "a.xml: object 2 has 'x' for ymin": {"a.xml": voc(CAT, ("dog", 1, "x", 3, 4))},
    "a.xml is not valid XML.*line 1": {"a.xml": voc(CAT)[:-4]},
    "a.xml declares XML entities": {"a.xml": BOMB},
    "labels/a.txt line 4 has 2 numbers": {"labels/a.txt": LINES + "\n0 .5 .5"},
    "labels/a.txt line 1 has 3 numbers": {"labels/a.txt": "0 .5 .5 .5", "data.yaml": "train: images\nnc: 1"},
    "labels/a.txt line 3 has the class 1, but data.yaml names 1": {
        "labels/a.txt": LINES,
        "data.yaml": "names: [cat]",
    },
    "data.yaml has a flip_idx": {
        "labels/a.txt": LINES,
        "data.yaml": "nc: 2\nkpt_shape: [2, 3]\nflip_idx: [1, 1]",
    },
    r"a.json: shapes\[0\] is a circle of 1 point": {"images/a.json": labelme(("cat", "circle", [[1, 2]]))},
    "x.csv line 3 has 'four' in 'ymax'": {
        "x.csv": "file,xmin,ymin,xmax,ymax\na.jpg,1,2,3,4\na.jpg,1,2,3,four"
    },
    "x.csv line 2 has only a part": {"x.csv": "file,xmin,ymin,xmax,ymax\na.jpg,1,2,,4\nb.jpg,1,2,3,4"},
    "one class spelt two ways": {"x.csv": "file,class,x1,y1,x2,y2\na.jpg,cat,1,2,3,4\na.jpg,Cat,1,2,3,4"},
    "may end in a corner or in a size": {"x.csv": 'file,bbox\na.jpg,"[1, 2, 30, 40]"'},
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_with_its_file_and_item(tmp_path, src, message):
    put_all(src, FAULTS[message])
    with pytest.raises(prep.PrepError, match=message):
        resize(tmp_path)


def test_keypoints_are_united_by_name_and_two_named_files_add_up(tmp_path, src):
    classes = [
        {"name": "cat", "keypoints": ["l_ear", "r_ear"]},
        {"name": "dog", "keypoints": ["tail", "r_ear"]},
    ]
    posed = [{**NOTES[1], "keypoints": [40, 20, 1, 50, 20, 2]}]
    put_all(
        src,
        {
            "instances_x.json": coco(["a.jpg"], NOTES),
            "person_keypoints_x.json": coco(["a.jpg"], posed, classes),
        },
    )
    assert stored(tmp_path)[0].points == ()
    field, samples = stored(tmp_path, labels=sorted(src.glob("*.json")))
    assert (field.points, field.mirrored) == (("l_ear", "r_ear", "tail"), (1, 0, 2))
    assert boxes(samples) == {"images/a.jpg": [CAT, DOG]}
    assert samples["images/a.jpg"]["keypoints"] == [[0] * 9, [0, 0, 0, 50, 20, 2, 40, 20, 1]]
    assert rows(tmp_path / "work")["images/b.jpg"]["reason"] == "not listed in a COCO file"


@pytest.mark.parametrize(
    ("config", "line", "mirrored"),
    [
        ("nc: 1\nkpt_shape: [2, 3]\nflip_idx: [1, 0]", ".5 .25 2 0 0 0", (1, 0)),
        ("nc: 1\nkpt_shape: [2, 2]\nkpt_names: {0: [LeftEye, RightEye]}", ".5 .25 0 0", (1, 0)),
        ("", ".5 .25 2.000 0 0 0.000", ()),
    ],
)
def test_yolo_poses(tmp_path, src, config, line, mirrored):
    put_all(src, {"labels/a.txt": f"0 .5 .5 1 1 {line}", "data.yaml": config})
    field, samples = stored(tmp_path)
    assert (field.mirrored, samples["images/a.jpg"]["keypoints"]) == (mirrored, [[32, 12, 2, 0, 0, 0]])


def test_yolo_outlines_and_names_that_yaml_would_change(tmp_path, src):
    put_all(src, {"labels/a.txt": "2 0 0 .5 0 .5 .5", "data.yaml": "names: [no, 007, no]"})
    field, samples = stored(tmp_path)
    assert field.classes == ("no", "007", "no (2)")
    assert samples["images/a.jpg"]["outlines"] == [[[0, 0, 32, 0, 32, 24]]]


def test_each_yolo_folder_goes_by_its_own_names(tmp_path):
    src = put_pictures(tmp_path / "src", ["x/images/a.jpg", "y/images/a.jpg"])
    for folder, names in (("x", "[cat, dog]"), ("y", "[dog, cat]")):
        put_all(src / folder, {"labels/a.txt": LINES, "data.yaml": f"names: {names}"})
    samples = stored(tmp_path)[1]
    assert [samples[f"{folder}/images/a.jpg"]["labels"] for folder in "xy"] == [[0, 1], [1, 0]]


def test_labelme_groups_points_circles_and_masks(tmp_path, src):
    parts = [("cat", "polygon", [[x, 0], [x + 5, 0], [x, 9]], 1) for x in (0, 20)]
    document = json.loads(
        labelme(*parts, ("eye", "point", [[3, 4]]), ("ball", "circle", [[40, 30], [40, 35]]))
    )
    patch = base64.b64encode(encoded(Image.new("L", (4, 3), 1), "PNG")).decode()
    document["shapes"].append(
        {"label": "dot", "shape_type": "mask", "points": [[50, 2], [53, 4]], "mask": patch}
    )
    put_all(src, {"images/a.json": json.dumps(document)})
    samples = stored(tmp_path)[1]
    assert boxes(samples)["images/a.jpg"] == [
        ("cat", 0, 0, 25, 9),
        ("ball", 35, 25, 45, 35),
        ("dot", 50, 2, 54, 5),
    ]
    own = samples["images/a.jpg"]
    assert (list(map(len, own["outlines"])), own["keypoints"][0]) == ([2, 1, 0], [3, 4, 2])
    assert run_lengths.area({"size": [48, 64], "counts": own["runs"][2]}) == 12


def test_a_table_of_boxes_gives_its_other_columns_and_a_label_if_it_has_a_row_an_image(tmp_path, src):
    text = "file,class,x1,y1,x2,y2,split,patient\na.jpg,cat,8,6,24,30,train,7\nb.jpg,dog,8,6,24,30,test,8\n"
    table = put_all(tmp_path, {"x.csv": text}) / "x.csv"
    summary = resize(tmp_path, labels=table)
    assert (summary.classes, summary.objects) == (["cat", "dog"], 2)
    table.write_text(text + "b.jpg,cat,1,2,3,4,test,8")
    summary = resize(tmp_path, label_col="class")
    assert (summary.classes, summary.objects, summary.private_columns) == ([], 3, ["patient"])
    assert summary.given_splits == {"train": 1, "test": 1}


def test_a_measurement_beside_one_box_is_no_class_of_it(tmp_path, src):
    table = (
        put_all(tmp_path, {"x.csv": "file,age,x1,y1,x2,y2\na.jpg,31.5,8,6,24,30\nb.jpg,7.25,8,6,24,30"})
        / "x.csv"
    )
    summary = resize(tmp_path, labels=table, label_col="age")
    assert (summary.unlabelled, summary.object_classes) == (0, ["object"])


def test_the_classes_of_several_tables_are_sorted_together(tmp_path, src):
    head = "file,class,x1,y1,x2,y2\n"
    put_all(src, {"test.csv": head + "a.jpg,10,1,2,9,9", "train.csv": head + "b.jpg,2,1,2,9,9"})
    assert resize(tmp_path).object_classes == ["2", "10"]


@pytest.mark.parametrize("file", ["metadata.jsonl", "a.json"])
def test_objects_nested_in_a_column_are_named_as_not_read(tmp_path, src, file, caplog):
    objects = {"bbox": [[8, 6, 16, 24]], "category": [0]}
    records = [json.dumps({"file_name": f"{n}.jpg", "text": "a pet", "objects": objects}) for n in "ab"]
    put_all(src / "images", {file: "\n".join(records) if file.endswith("l") else records[0]})
    resize(tmp_path)
    assert "Not read as objects: what is in 'objects'" in caplog.text


def test_a_file_of_val_replaces_one_of_its_path_in_the_source(tmp_path, src, caplog):
    put_all(src, {"train.json": coco(["a.jpg", "b.jpg"], NOTES), "val/y.json": coco(["c.jpg"], NOTES)})
    put_pictures(tmp_path / "held", ["c.jpg"], 9)
    put_all(tmp_path / "held", {"y.json": coco(["c.jpg"], NOTES[:1])})
    assert resize(tmp_path, val=tmp_path / "held").objects == 3
    assert "Not read: 1 annotation file (val/y.json)" in caplog.text


def test_a_link_in_a_tar_is_not_read_with_its_target(tmp_path, src):
    lists = {"train.txt": "a\nb", "cat_test.txt": "b"}
    put_all(
        src, {"a.xml": voc(CAT), "b.xml": voc(DOG), **{f"ImageSets/Main/{n}": t for n, t in lists.items()}}
    )
    (src / "test.txt").hardlink_to(src / "ImageSets/Main/cat_test.txt")
    with pytest.raises(prep.PrepError, match=r"^test\.txt seems to hold images out"):
        prep.resize(shutil.make_archive(tmp_path / "all", "tar", src), tmp_path / "work", workers=1)


def test_a_table_in_the_archive_of_val_is_about_its_images(tmp_path, src):
    put_pictures(tmp_path / "held", ["images/a.jpg"], 9)
    put_all(tmp_path / "held", {"x.csv": "file,class,x1,y1,x2,y2\na.jpg,cat,1,2,9,9\nb.jpg,dog,1,2,9,9"})
    archive = shutil.make_archive(tmp_path / "held", "zip", tmp_path / "held")
    assert resize(tmp_path, val=archive, allow_loss=True).objects == 1


def test_a_box_given_twice_stays_whatever_other_files_repeat(tmp_path, src):
    classes, other = [{"name": "cat", "keypoints": ["nose"]}], {**NOTES[0], "image_id": 2}
    twice = [NOTES[0], {**NOTES[0], "keypoints": [9, 9, 2]}]
    files = {"x.json": [*twice, other], "y.json": [other]}
    put_all(tmp_path, {name: coco(["a.jpg", "b.jpg"], notes, classes) for name, notes in files.items()})
    assert resize(tmp_path, labels=[tmp_path / name for name in files]).objects == 3
