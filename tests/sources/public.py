"""Well-known datasets in miniature, as they lie on disk. A scan opens no image, so theirs can be empty."""

import re
from itertools import product
from typing import NamedTuple


class Miniature(NamedTuple):
    samples: dict[str, tuple]
    """By path: the given split, the label, and the mask if there is one."""
    others: tuple[str, ...] = ()
    """Images that are no samples."""
    texts: dict[str, str] = {}  # noqa: RUF012
    options: dict = {}  # noqa: RUF012
    asks: bool = True


def expand(pattern, *meaning):
    """`<a|b>` takes each name in turn, and `{0}` in the pattern or the meaning is the first such choice."""
    pieces = re.split("<(.*?)>", pattern)
    found = {}
    for chosen in product(*(piece.split("|") for piece in pieces[1::2])):
        pieces[1::2] = chosen
        found["".join(pieces).format(*chosen)] = tuple(one and one.format(*chosen) for one in meaning)
    return found


def lines(header, template, count=6):
    return "".join(f"{line}\n" for line in [*filter(None, [header]), *map(template, range(count))])


N = "<0|1|2|3|4|5>"
HALVES = expand("<0|1|2|3>.jpg", "train", "a") | expand("<4|5>.jpg", "test", "a")
TABLE = {"labels": ["t.csv"]}

PUBLIC = {
    "ImageFolder": Miniature(expand(f"<train|val>/<cat|dog>/{N}.jpg", "{0}", "{1}"), asks=False),
    "a preview beside the splits": Miniature(
        expand(f"<train|val>/<a|b>/{N}.jpg", "{0}", "{1}"), ("preview.jpg",), asks=False
    ),
    "MNIST": Miniature(expand(f"mnist_png/training/<0|1|2>/{N}.png", "train", "{0}"), asks=False),
    "State Farm": Miniature(
        expand(f"imgs/train/<c0|c1>/img_{N}.jpg", "train", "{0}")
        | expand(f"imgs/test/t{N}.jpg", "test", None),
        asks=False,
    ),
    "Tiny ImageNet": Miniature(
        expand(f"tiny/train/<n01|n02>/images/{{0}}_{N}.JPEG", "train", "{0}")
        | expand(f"tiny/test/images/test_{N}.JPEG", "test", None),
        asks=False,
    ),
    "face masks": Miniature(expand(f"data/<with_mask|without_mask>/{N}.png", None, "{0}"), asks=False),
    "a class called mask": Miniature(expand(f"<face|mask>/{N}.jpg", None, "{0}"), asks=False),
    "vehicles": Miniature(expand(f"<bus|train|train_station|beach>/{N}.jpg", None, "{0}"), asks=False),
    "valid or not": Miniature(expand(f"<valid|invalid>/{N}.jpg", None, "{0}"), asks=False),
    "dev": Miniature(
        expand(f"trainval/<a|b>/{N}.jpg", "train", "{0}") | expand(f"dev/<a|b>/{N}.jpg", "val", "{0}"),
        asks=False,
    ),
    "BUSI": Miniature(
        expand(f"<benign|malignant>/{{0}} ({N}).png", None, "{0}", "{0}/{0} ({1})_mask.png"), asks=False
    ),
    "VOC": Miniature(
        expand(f"VOC2012/JPEGImages/{N}.jpg", None, None, "VOC2012/SegmentationClass/{0}.png"),
        tuple(expand(f"VOC2012/SegmentationObject/{N}.png")),
        asks=False,
    ),
    "ADE20K": Miniature(
        expand(f"ADE/images/training/t{N}.jpg", "train", None, "ADE/annotations/training/t{0}.png")
        | expand(f"ADE/images/validation/v{N}.jpg", "val", None, "ADE/annotations/validation/v{0}.png"),
        asks=False,
    ),
    "Places": Miniature(expand(f"data_256/<a|b>/{{0}}<x|y>/{N}.jpg", None, "{0}{1}")),
    "Omniglot": Miniature(expand(f"images_background/<Greek|Latin>/character0<1|2>/{N}.png", None, "{0}")),
    "patients in classes": Miniature(expand(f"<ill|well>/<17|18>/{N}.png", None, "{0}")),
    "histopathology patches": Miniature(expand(f"<8863|8864>/<0|1>/{{0}}_x{N}.png", None, "{1}")),
    "PlantVillage": Miniature(
        expand(f"colour/<rust|scab>/{N}.jpg", None, "{0}"),
        tuple(expand(f"grey/<rust|scab>/{N}.jpg")),
        options={"include": ["colour"]},
        asks=False,
    ),
    "chest X-rays, twice": Miniature(
        expand(f"<train|test>/<NORMAL|PNEUMONIA>/{N}.jpeg", "{0}", "{1}"),
        tuple(expand(f"chest_xray/<train|test>/<NORMAL|PNEUMONIA>/{N}.jpeg")),
    ),
    "malaria, twice": Miniature(
        expand(f"cell_images/<Parasitized|Uninfected>/{N}.png", None, "{0}"),
        tuple(expand(f"cell_images/cell_images/<Parasitized|Uninfected>/{N}.png")),
    ),
    "Intel scenes": Miniature(
        expand(f"seg_<train|test>/seg_{{0}}/<sea|street>/{N}.jpg", "{0}", "{1}"),
        tuple(expand(f"seg_pred/seg_pred/{N}.jpg")),
    ),
    "holdout": Miniature(expand(f"<train|test|holdout>/<a|b>/{N}.jpg", "{0}", "{1}")),
    "eval": Miniature(
        expand(f"train/<a|b>/{N}.jpg", "train", "{0}") | expand(f"eval/<a|b>/{N}.jpg", "test", "{0}")
    ),
    "Market-1501": Miniature(
        expand(f"bounding_box_<train|test>/{N}.jpg", "{0}", None), tuple(expand(f"<query|extra>/{N}.jpg"))
    ),
    "test among classes": Miniature(
        expand(f"<cat|dog>/{N}.jpg", None, "{0}") | expand(f"test/<cat|dog>/t{N}.jpg", "test", "{0}")
    ),
    "val inside train": Miniature(
        expand(f"train/<cat|dog>/{N}.jpg", "train", "{0}")
        | expand(f"train/val/<cat|dog>/v{N}.jpg", "val", "{0}")
    ),
    "test inside a class": Miniature(
        expand(f"<cat|dog>/{N}.jpg", None, "{0}") | expand("<cat|dog>/test/t.jpg", "test", "{0}")
    ),
    "split and class in one name": Miniature(expand(f"<train|test>_<cats|dogs>/{N}.jpg", "{0}", "{1}")),
    "classes named for one split": Miniature(expand(f"<cats|dogs>_train/{N}.jpg", "train", "{0}")),
    "a second stage": Miniature(
        expand(f"<cat|dog>/{N}.jpg", None, "{0}") | expand(f"test_stg1/{N}.jpg", "test", None)
    ),
    "JPEG masks": Miniature(
        expand(f"train_images/{N}.jpg", "train", None, "train_gt/{0}.jpg")
        | expand(f"test_images/{N}.jpg", "test", None)
    ),
    "masks for train alone": Miniature(
        expand(f"train/img/{N}.png", "train", None, "train/gt/{0}.png")
        | expand(f"test1/{N}.png", "test", None)
    ),
    "classes with masks": Miniature(expand(f"<ill|well>/{{0}}{N}.png", None, "{0}", "{0}/{0}{1}_gt.png")),
    "CycleGAN": Miniature(expand(f"horse2zebra/<train|test><A|B>/{{1}}{N}.jpg", "{0}", "{1}")),
    "RAF-DB": Miniature(expand(f"aligned/<train|test>_000{N}_aligned.jpg", "{0}", None)),
    "NIH chest X-rays": Miniature(expand(f"images_00<1|2>/images/{{0}}{N}.png", None, None)),
    "HAM10000": Miniature(expand(f"HAM10000_images_part_<1|2>/ISIC_{{0}}{N}.jpg", None, None)),
    "FFHQ": Miniature(expand(f"images1024/0<0|1>000/0{{0}}00{N}.png", None, None)),
    "GTSRB": Miniature(expand(f"Final_Training/Images/0000<0|1|2>/{N}.ppm", None, "0000{0}")),
    "a download in parts": Miniature(expand(f"batch_<1|2>/<cat|dog>/{{0}}{N}.jpg", None, "{1}")),
    "videos in folders": Miniature(expand(f"video<1|2|3>/{N}.jpg", None, None)),
    "thumbnails": Miniature(expand(f"images/{N}.jpg", None, None), tuple(expand(f"thumbnails/{N}.jpg"))),
    "cities": Miniature(
        expand(f"leftImg8bit/train/<aachen|bochum>/{{0}}{N}.png", "train", None)
        | expand(f"leftImg8bit/val/lindau/{N}.png", "val", None)
    ),
    "Cityscapes": Miniature(
        expand(
            f"leftImg8bit/<train|val>/{{0}}<town|ville>/{{0}}{{1}}_00{N}_leftImg8bit.png",
            *("{0}", None, "gtFine/{0}/{0}{1}/{0}{1}_00{2}_gtFine_labelIds.png"),
        ),
        tuple(
            expand(f"gtFine/<train|val>/{{0}}<town|ville>/{{0}}{{1}}_00{N}_gtFine_<color|instanceIds>.png")
        ),
    ),
    "CamVid": Miniature(expand(f"<train|val|test>/{{0}}_0{N}.png", "{0}", None, "{0}annot/{0}_0{1}.png")),
    "CamVid on Kaggle": Miniature(
        expand(f"<train|val>/{{0}}{N}.png", "{0}", None, "{0}_labels/{0}{1}_L.png"), asks=False
    ),
    "DeepGlobe": Miniature(expand(f"train/10{N}_sat.jpg", "train", None, "train/10{0}_mask.png")),
    "Cellpose": Miniature(expand(f"00{N}_img.png", None, None, "00{0}_masks.png")),
    "DRIVE": Miniature(
        expand(f"training/images/2{N}_training.tif", "train", None, "training/1st_manual/2{0}_manual1.gif")
        | expand(f"test/images/0{N}_test.tif", "test", None, "test/1st_manual/0{0}_manual1.gif"),
        (*expand(f"training/mask/2{N}_training_mask.gif"), *expand(f"test/mask/0{N}_test_mask.gif")),
    ),
    "ISIC": Miniature(
        expand(f"Task1_Input/ISIC_0{N}.jpg", None, None, "Task1_GroundTruth/ISIC_0{0}_segmentation.png")
    ),
    "Inria": Miniature(
        expand(f"train/images/austin{N}.png", "train", None, "train/gt/austin{0}.png")
        | expand(f"test/images/linz{N}.png", "test", None)
    ),
    "MVTec-like": Miniature(expand(f"img/image_{N}.png", None, None, "ground_truth/mask_{0}.png")),
    "masks by their suffix alone": Miniature(expand(f"shot{N}.jpg", None, None, "shot{0}.png")),
    "DAVIS": Miniature(
        expand(f"JPEGImages/480p/<bear|boat>/0000{N}.jpg", None, None, "Annotations/480p/{0}/0000{1}.png")
    ),
    "KITTI": Miniature(
        expand(f"training/image_2/00{N}_10.png", "train", None, "training/semantic/00{0}_10.png")
        | expand(f"testing/image_2/00{N}_10.png", "test", None),
        tuple(expand(f"training/instance/00{N}_10.png")),
    ),
    "img_dir and ann_dir": Miniature(
        expand(f"img_dir/<train|val>/{{0}}{N}.jpg", "{0}", None, "ann_dir/{0}/{0}{1}.png")
    ),
    "brain MRI": Miniature(
        expand(f"TCGA_<4941|4942>/TCGA_{{0}}_{N}.png", None, None, "TCGA_{0}/TCGA_{0}_{1}_mask.png")
    ),
    "Camelyon17": Miniature(expand(f"patches/patient_00<4|9>_node_4/{N}.png", None, None)),
    "frames": Miniature(expand(f"v_Surfing_g0<1|2>/frame{N}.jpg", None, None)),
    "rgb and depth": Miniature(expand(f"rgb/{N}.png", None, None), tuple(expand(f"depth/{N}.png"))),
    "images in every name": Miniature(expand(f"<cat|dog>_images/{N}.jpg", None, "{0}_images"), asks=False),
    "Stanford Dogs": Miniature(
        expand(f"Images/<pug|chow>/{N}.jpg", None, "{0}"),
        texts={"src/train_list.mat": "", "src/test_list.mat": ""},
    ),
    "an unnamed table with the splits": Miniature(
        HALVES,
        texts={
            "src/data.csv": lines("file,label,split", lambda i: f"{i}.jpg,a,{'train' if i < 4 else 'test'}")
        },
    ),
    "FER2013": Miniature(
        HALVES,
        texts={"t.csv": lines("id,label,Usage", lambda i: f"{i},a,{'Training' if i < 4 else 'PrivateTest'}")},
        options=TABLE,
    ),
    "CUB's flag": Miniature(
        HALVES,
        texts={"t.csv": lines("id,label,is_training_img", lambda i: f"{i},a,{int(i < 4)}")},
        options=TABLE,
    ),
    "CelebA": Miniature(
        expand("<0|1>.jpg", "train", None)
        | expand("<2|3>.jpg", "val", None)
        | expand("<4|5>.jpg", "test", None),
        texts={"t.csv": lines("image_id,partition", lambda i: f"{i}.jpg,{i // 2}")},
        options=TABLE,
    ),
    "a split in the sidecars": Miniature(
        {path: (split, None) for path, (split, _) in HALVES.items()},
        texts={f"src/{i}.json": f'{{"subset": "{"train" if i < 4 else "test"}"}}' for i in range(6)},
    ),
    "Food-101": Miniature(
        expand("images/<pho|pie>/{0}<0|1>.jpg", "train", "{0}")
        | expand("images/<pho|pie>/{0}2.jpg", "test", "{0}"),
        texts={
            "src/meta/train.txt": "pho/pho0\npho/pho1\npie/pie0\npie/pie1\n",
            "src/meta/test.txt": "pho/pho2\npie/pie2\n",
        },
    ),
    "Planet": Miniature(
        expand("train_<0|2|4>.jpg", None, "clear|primary")
        | expand("train_<1|3|5>.jpg", None, "haze|primary"),
        texts={"t.csv": lines("image_name,tags", lambda i: f"train_{i},{('clear', 'haze')[i % 2]} primary")},
        options=TABLE,
    ),
    "retinopathy": Miniature(
        expand("part_1/<0|1|2>.jpg", None, "mild") | expand("part_2/<3|4|5>.jpg", None, "mild"),
        texts={"t.csv": lines("image,level", lambda i: f"{i},mild")},
        options=TABLE,
    ),
}
