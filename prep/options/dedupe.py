"""The options of `prep dedupe`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.errors import UsageError
from prep.flags import FLAGS
from prep.options.base import AllowLoss, AnyPath, Config, Executor, Flag, Options, Workers
from prep.options.resize import Encoding
from prep.options.values import CommitOnly, TaskFlag, read_task


@dataclass(frozen=True)
class DedupeOptions(Options):
    """Find the copies and variants among the images in WORK.

    A copy is the same picture re-encoded or rescaled, and is dropped once its pixels prove that. A variant
    is the same shot cropped, mirrored, turned, recoloured or watermarked; it stays, in the same split.
    No file is deleted, so running it again with other options can bring any image back.

    Examples:
      prep dedupe work/
      prep dedupe work/ --drop exact --on-conflict drop
      prep dedupe work/ --drop exact --tie exact
      prep dedupe work/ --skip blank --skip blurry
      prep dedupe work/ --against benchmark/
      prep dedupe work/ --hash phash --distance 10
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    drop: Annotated[
        Literal["none", "exact", "copies", "variants"],
        Flag("Which duplicates to drop."),
    ] = "copies"
    tie: Annotated[
        Literal["exact", "copies", "variants"],
        Flag("Which duplicates to keep in the same split."),
    ] = "variants"
    on_conflict: Annotated[
        Literal["keep", "drop"], Flag("Keep or drop all copies whose labels, masks or boxes differ.")
    ] = "keep"
    skip: Annotated[
        Sequence[str], Flag(f"Leave out images with this quality flag: {', '.join(FLAGS)}.", "FLAG")
    ] = ()
    against: Annotated[Sequence[AnyPath], Flag("Leave out images that match this other dataset.", "DIR")] = ()
    overrides: Annotated[
        AnyPath | None,
        Flag(
            "A table of corrections to matches and labels, with the columns action, path and other.",
            "FILE|none",
        ),
    ] = None
    hash: Annotated[
        Literal["phash", "dhash", "whash", "ahash"] | None,
        Flag("Match images by this imagehash function alone."),
    ] = None
    distance: Annotated[
        int | None,
        Flag("The most bits in which --hash values may differ.  [default: 0]", "N", least=0, most=16),
    ] = None
    encoding: Encoding = None
    allow_loss: AllowLoss = False
    config: Config = None
    workers: Workers = None
    executor: Executor = "local"
    task: TaskFlag = None
    commit_only: CommitOnly = False

    @property
    def compares_pixels(self) -> bool:
        return self.tie != "exact" or self.drop in ("copies", "variants")

    def __post_init__(self) -> None:
        super().__post_init__()
        read_task(self.task, self.commit_only)
        if unknown := [name for name in self.skip if name not in FLAGS]:
            raise UsageError(f"--skip takes one of {', '.join(FLAGS)} each time, not {unknown[0]!r}.")
        if "://" in str(self.overrides):
            raise UsageError(f"--overrides takes a file, not the URL {self.overrides}; download it.")
        if self.distance is not None and self.hash is None:
            raise UsageError("--distance counts the bits of a classic hash: add --hash, or leave it out.")
        if self.hash and not self.compares_pixels:
            raise UsageError(
                f"--tie exact with --drop {self.drop} compares bytes alone, so --hash would do nothing; "
                "give --hash none, or another --tie."
            )
