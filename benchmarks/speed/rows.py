"""The rows of the benchmark: who does the work, and what we hold ourselves to."""

from dataclasses import replace

from benchmarks.speed import inputs, install
from benchmarks.speed.model import Contender, Copy, Prep, Row, Target

_COMMAND = ("wall", "rate", "cpu")
_LOADER = ("rate", "yield", "first", "memory", "mapped")
_LOADER_NOTE = (
    "The clock for the first batch starts once torch is imported. Memory is the proportional set size of all "
    "processes, less that of one that has imported torch, over the workers: first without mapped files, then "
    "with them."
)


def _resize_large() -> Row:
    files = inputs.LARGE_FILES
    ours = Contender("prep resize", Prep("resize"), files, scored=True)
    floor = Contender("1/8 decode alone", "floors.eighth", files)
    vips = Contender("pyvips", "pyvips.resize", files, install.PYVIPS, scored=True)
    i2d = Contender("img2dataset", "img2dataset.resize", files, install.IMG2DATASET, scored=True)
    return Row(
        "resize-large",
        "Resize JPEGs of 8 MP and more",
        "Whole commands, to a shorter side of 256 at quality 90. PSNR is against a full decode and Lanczos, "
        "before lossy encoding, with orientation and colour profile removed from the photos.",
        (*_COMMAND, "psnr"),
        (ours, floor, vips, i2d),
        (
            Target(ours, floor, "cpu", must=1, aim=0.7),
            Target(ours, vips, "yield", must=1.6, aim=2.3),
            Target(ours, i2d, must=1),
            Target(ours, None, "psnr", must=44),
        ),
    )


def _resize_ordinary() -> Row:
    ours = Contender("prep resize", Prep("resize"), inputs.ORDINARY_FILES)
    pillow = Contender("Pillow loop", "pillow.resize", inputs.ORDINARY_FILES)
    return Row(
        "resize-ordinary",
        "Resize ordinary JPEGs",
        "Whole commands, with the same number of processes. Only `prep` syncs what it writes.",
        _COMMAND,
        (ours, pillow),
        (Target(ours, pillow, "yield", must=2.2, aim=3), Target(ours, pillow)),
    )


def _shard() -> Row:
    tar = Contender("prep shard, tar", Prep("shard"), inputs.MANY_PARTS)
    lmdb = Contender("prep shard, LMDB", Prep("shard", ("--format", "lmdb")), inputs.MANY_PARTS)
    writer = Contender("ShardWriter", "webdataset.shard", inputs.MANY_FILES, install.WEBDATASET)
    pool = Contender("ShardWriter in each worker", "webdataset.shard_in_pool", inputs.MANY_FILES, writer.peer)
    copy = Contender("cp", Copy(sync=False), inputs.MANY_TARS)
    synced = Contender("cp and sync", Copy(sync=True), inputs.MANY_TARS)
    return Row(
        "shard",
        "Shard",
        "Whole commands. `prep` shuffles, checksums and syncs to the disk. ShardWriter writes the same "
        "members from the resized files, and `cp` copies our tars; both end with their output still in the "
        "page cache.",
        _COMMAND,
        (tar, lmdb, writer, pool, copy, synced),
        tuple(
            target
            for ours in (tar, lmdb)
            for target in (
                Target(ours, writer, must=3),
                Target(ours, pool),
                Target(ours, copy, "wall", aim=2),
                Target(ours, synced, "wall", aim=2),
            )
        ),
    )


def _run() -> Row:
    ours = Contender("prep run", Prep("run", ("--drop", "none")), inputs.LARGE_FILES)
    script = Contender("usual script", "script.run", inputs.LARGE_FILES, install.WEBDATASET)
    return Row(
        "run",
        "From large photos to split shards",
        "The usual script is a Pillow pool, imagehash, StratifiedGroupKFold and ShardWriter. Both sides tie "
        "copies to one split and drop none, so both write every image. Only `prep` syncs and writes a "
        "report. With fewer distinct photos than images, our search for variants has less to do than it "
        "would on a real dataset, since it compares each pair of pictures once.",
        _COMMAND,
        (ours, script),
        (Target(ours, script, must=4, aim=8),),
    )


_OURS = Contender("ShardLoader", "shardprep.load", inputs.SHARDS)
_COMPOSED = Contender("ShardLoader", "shardprep.load_composed", inputs.SHARDS)
_WEBDATASET = Contender("webdataset", "webdataset.load", inputs.WEBDATASET, install.WEBDATASET)
_LITDATA = Contender("litdata", "litdata.load", inputs.LITDATA, install.LITDATA)
_DALI = Contender("DALI on CPU", "dali.load", inputs.RESIZED, install.DALI)
_FFCV = Contender("FFCV, JPEG", "ffcv.load", inputs.FFCV_JPEG, install.FFCV)


def _load_uint8() -> Row:
    floor = Contender("full decode alone", "floors.decode", inputs.RESIZED)
    spdl = Contender("SPDL", "spdl.load", inputs.RESIZED, install.SPDL)
    tensors = replace(
        _WEBDATASET, name="webdataset, torchvision's decoder", program="webdataset.load_tensors"
    )
    return Row(
        "load-uint8",
        "Load uint8 training batches",
        "Random resized crop to 224 and flip, in batches of 64. The peers and the decode alone read the same "
        "JPEGs as we do, restart markers included, which let us skip tiles but slow a full decode. Only FFCV "
        "encodes them again, without markers. All antialias as torchvision does but FFCV, which uses "
        f"OpenCV's area filter, and SPDL, which uses FFmpeg's bilinear one. {_LOADER_NOTE}",
        _LOADER,
        (_OURS, _WEBDATASET, tensors, _LITDATA, _DALI, spdl, _FFCV, floor),
        (
            Target(_OURS, _WEBDATASET, "yield", must=3.5),
            Target(_OURS, tensors, "yield"),
            *(Target(_OURS, peer, "yield", must=1) for peer in (_LITDATA, _DALI, spdl)),
            Target(_OURS, _FFCV, "yield", must=3, aim=5),
            Target(_OURS, floor, "yield", must=1.8, aim=3),
        ),
    )


def _load_compose() -> Row:
    ours = _COMPOSED
    resized = Contender("ImageFolder, resized", "imagefolder.load", inputs.RESIZED)
    originals = Contender("ImageFolder, originals", "imagefolder.load", inputs.ORIGINALS)
    turbo = Contender("TurboLoader", "turboloader.load", inputs.ONE_TAR, install.TURBOLOADER)
    return Row(
        "load-compose",
        "Load float32 batches with an unchanged torchvision Compose",
        "The ratio between the two ImageFolders is the gain from resizing beforehand; ours to the resized "
        "one is the gain from the shards and the loader. The resized files are the JPEGs in our shards, "
        "restart markers included.",
        _LOADER,
        (ours, turbo, resized, originals),
        (
            Target(ours, resized, "yield", must=7, aim=10),
            Target(ours, turbo, "yield", must=1),
            Target(resized, originals, "yield"),
            Target(ours, originals, "yield"),
        ),
    )


def _load_recipe(recipe: str, title: str, must: float, aim: float, peer: install.Peer | None = None) -> Row:
    ours = Contender("ShardLoader", "shardprep.load_composed", inputs.SHARDS, peer, recipe=recipe)
    folder = Contender("ImageFolder, resized", "imagefolder.load", inputs.RESIZED, peer, recipe=recipe)
    return Row(
        f"load-{recipe}",
        f"Load with {title}",
        "The same unchanged transform on both sides, to normalised float32.",
        _LOADER,
        (ours, folder),
        (Target(ours, folder, "yield", must, aim),),
    )


def _load_script(name: str, title: str, note: str, *others: Contender) -> Row:
    ours = Contender(f"ShardLoader, {name}", f"shardprep.load_{name}", inputs.SHARDS)
    folder = Contender("ImageFolder, resized", f"imagefolder.load_{name}", inputs.RESIZED)
    targets = (Target(ours, folder, "yield", must=4), *(Target(other, ours, "yield") for other in others))
    return Row(f"load-{name}", f"Load {title}", note, _LOADER, (ours, folder, *others), targets)


def _load_preload() -> Row:
    ours = Contender("ShardLoader, preload", "shardprep.load_preloaded", inputs.SHARDS)
    raw = Contender("FFCV, raw", "ffcv.load", inputs.FFCV_RAW, install.FFCV)
    return Row(
        "load-preload",
        "Load uint8 batches from decoded pixels",
        "We decode into memory before the first batch. FFCV maps a file of pixels that was written earlier.",
        _LOADER,
        (ours, raw),
        (Target(ours, raw, "yield", must=4, aim=6),),
    )


def _load_cold() -> Row:
    folder = Contender("ImageFolder, resized", "imagefolder.load_bytes", inputs.RESIZED)
    peers = (_WEBDATASET, _LITDATA, _DALI, _FFCV, folder)
    return Row(
        "load-cold",
        "Load one epoch of uint8 batches from a cold cache",
        "The data was dropped from the page cache; folder entries and any cache below the kernel were not. "
        "If little was read from the disk, this file system cannot be made cold. All but FFCV read the same "
        "JPEGs, restart markers included.",
        ("epoch", "rate", "first", "disk"),
        (_OURS, *peers),
        tuple(Target(_OURS, peer) for peer in peers),
        cold=True,
    )


ROWS = (
    _resize_large(),
    _resize_ordinary(),
    _shard(),
    _run(),
    _load_uint8(),
    _load_compose(),
    _load_recipe("jitter", "ColorJitter and RandomGrayscale", 6, 9),
    _load_recipe("trivial", "TrivialAugmentWide and RandomErasing", 4, 6),
    _load_recipe("timm", "timm's default training transform", 5, 8, install.TIMM),
    _load_recipe("deit", "DeiT's recipe: timm's RandAugment and erasing", 4, 6, install.TIMM),
    _load_recipe("evaluation", "timm's evaluation transform", 4, 6, install.TIMM),
    _load_script(
        "views",
        "two views of each image",
        "Each view has its own crop and flip. A sample is a pair.",
        _COMPOSED,
    ),
    _load_script(
        "buckets", "buckets", "ImageFolder gets our batches of indices, and fits each image with Pillow."
    ),
    _load_script(
        "mix",
        "a mix of two datasets",
        "Two halves, at 3 to 1: beside a ConcatDataset with a weighted sampler.",
    ),
    _load_preload(),
    _load_cold(),
)
