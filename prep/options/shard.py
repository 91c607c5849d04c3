"""The options of `prep shard`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.options.base import AnyPath, Config, Executor, Flag, Options, Seed, Workers
from prep.options.values import CommitOnly, TaskFlag, read_bytes, read_task


@dataclass(frozen=True)
class ShardOptions(Options):
    """Write the kept images of WORK to OUT as shuffled shards.

    OUT is a folder or a URL, complete in itself with a manifest, an index and checksums. The same
    workspace and options give the same bytes.

    Examples:
      prep shard work/ data/
      prep shard work/ data-lmdb/ --format lmdb --shard-size 1GB
      prep shard work/ data-yolo/ --format yolo
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    out: Annotated[AnyPath, Flag(metavar="OUT")]
    _: KW_ONLY
    format: Annotated[
        Literal["wds", "lmdb", "tfrecord", "folder", "yolo", "coco", "parquet"],
        Flag(
            "The output format. The loader reads wds (WebDataset tars) and lmdb. The others are for "
            "TensorFlow, ImageFolder, Ultralytics, pycocotools and Hugging Face."
        ),
    ] = "wds"
    shard_size: Annotated[
        int | str | None, Flag("The size of a shard.  [default: 256MB, less for a small split]", "SIZE")
    ] = None
    seed: Seed = 0
    overwrite: Annotated[bool, Flag("Replace a dataset in OUT that this workspace did not write.")] = False
    config: Config = None
    workers: Workers = None
    executor: Executor = "local"
    task: TaskFlag = None
    commit_only: CommitOnly = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shard_size is not None:
            read_bytes(self.shard_size, "--shard-size")
        read_task(self.task, self.commit_only)
