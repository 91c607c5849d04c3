"""The options of `prep resize`."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.errors import UsageError
from prep.options.base import AllowLoss, AnyPath, Config, Executor, Flag, Options, Seed, Workers
from prep.options.changes import (
    Classes,
    Limit,
    LimitPerClass,
    MaskIds,
    RenameClass,
    Where,
    read_mask_ids,
    read_renames,
)
from prep.options.conditions import read_condition
from prep.options.splits import SplitNames
from prep.options.targets import Head, Pair, check_names
from prep.options.templates import Template, is_template
from prep.options.values import (
    CommitOnly,
    TaskFlag,
    read_background,
    read_reject_limit,
    read_task,
    read_window,
)
from prep.splits import TEST, VAL

# `prep audit` reads a source with these too.
ValSource = Annotated[AnyPath | None, Flag("Take the val split from another source.", "SRC")]
TestSource = Annotated[AnyPath | None, Flag("Take the test split from another source.", "SRC")]
Include = Annotated[Sequence[str], Flag("Take only the images that match.", "GLOB")]
Exclude = Annotated[Sequence[str], Flag("Leave out the images that match.", "GLOB")]
Layouts = Annotated[
    Sequence[str],
    Flag(
        "How to read the paths, such as '{split}/{label}/*'. Other {names} become columns.  "
        "[default: guessed]",
        "[SPLIT=]TEMPLATE",
    ),
]
Tables = Annotated[Sequence[AnyPath], Flag("Read labels from this table, COCO file or data.yaml.", "FILE")]
PathColumn = Annotated[
    str | None, Flag("The table's column that names or holds the images.  [default: guessed]", "COLUMN")
]
LabelColumns = Annotated[
    Sequence[str],
    Flag("The label column, each 0/1 column, or none.  [default: guessed]", "COLUMN"),
]
LabelKind = Annotated[
    Literal["class", "number"] | None, Flag("What the label column holds.  [default: guessed]")
]
SplitColumn = Annotated[
    str | None, Flag("The column that gives the splits, or none.  [default: split]", "COLUMN")
]
SplitSpellings = Annotated[str | None, Flag("What the source calls its splits: A=train,B=val.", "NAMES")]
TextColumn = Annotated[str | None, Flag("The column of captions, or none.  [default: guessed]", "COLUMN")]
LabelSeparator = Annotated[
    str | None, Flag("What separates several labels in one cell, or none.  [default: |]", "TEXT")
]
Encoding = Annotated[
    str | None, Flag("The encoding of tables, captions and names in a zip.  [default: utf-8]", "NAME")
]
Masks = Annotated[
    Sequence[AnyPath],
    Flag(
        "A folder of masks named like their images, or a template with the layout's {names}.", "DIR|TEMPLATE"
    ),
]
MissingMasks = Annotated[
    Literal["filter", "empty"] | None,
    Flag("Leave out an image that has no mask, or give it one of zeros.  [default: filter, up to a quarter]"),
]
MasksDrawn = Annotated[
    Literal["upright", "stored"] | None,
    Flag("How an image with an EXIF turn stood for its mask or pair, if that one's shape cannot tell."),
]
Pairs = Annotated[
    Sequence[str],
    Flag(
        "A second image of each scene, as the field NAME: a folder with the same names, or a template.",
        "NAME=DIR|TEMPLATE",
    ),
]
Fps = Annotated[
    float | None, Flag("Frames a second to take from videos.  [default: 1]", "N", least=0.0001, most=1000)
]
Window = Annotated[
    str | tuple[float, float] | None,
    Flag(
        "The values of 16-bit or float images that become black and white. auto chooses them for each "
        "image.  [default: one range for all images]",
        "LO:HI|auto",
    ),
]
MaxRejects = Annotated[
    int | str | None,
    Flag("Stop if more files than this cannot be decoded.  [default: 1%, but at least 10]", "N|P%"),
]


@dataclass(frozen=True)
class ResizeOptions(Options):
    """Decode, resize and pack the images of SRC into the workspace WORK.

    SRC is a folder, a zip, a tar or the URL of one, and is never written to. Every image comes out upright,
    in RGB and without metadata. Running it again decodes only new and changed files.

    Examples:
      prep resize photos/ work/ --dry-run
      prep resize photos/ work/
      prep resize photos.zip work/ --size 384 --quality 95
      prep resize pets/ work/ --layout 'images/{label}_*.jpg'
      prep resize scans/ work/ --labels train.csv --label-col target --window 0:4095
    """

    source: Annotated[AnyPath, Flag(metavar="SRC")]
    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    append: Annotated[bool, Flag("SRC holds only new files: keep the images that are stored already.")] = (
        False
    )
    layout: Layouts = ()
    val: ValSource = None
    test: TestSource = None
    include: Include = ()
    exclude: Exclude = ()
    where: Where = ()
    limit: Limit = None
    limit_per_class: LimitPerClass = None
    labels: Tables = ()
    path_col: PathColumn = None
    label_col: LabelColumns = ()
    label_sep: LabelSeparator = None
    label_kind: LabelKind = None
    rename_class: RenameClass = ()
    classes: Classes = None
    field: Annotated[
        Sequence[str], Flag("Another target, as a field of the column's name.", "[NAME=]COLUMN:number|class")
    ] = ()
    text_col: TextColumn = None
    split_col: SplitColumn = None
    split_names: SplitSpellings = None
    keep_cols: Annotated[
        Sequence[str],
        Flag("Copy these columns into the dataset: a,b or all.  [default: none]", "COLUMNS"),
    ] = ()
    encoding: Encoding = None
    masks: Masks = ()
    missing_masks: MissingMasks = None
    mask_fill: Annotated[
        int | None,
        Flag(
            "The id of a mask's padding under --fit pad.  [default: 255, or 0 if masks are black and white]",
            "N",
            least=0,
            most=255,
        ),
    ] = None
    mask_ids: MaskIds = ()
    masks_drawn: MasksDrawn = None
    objects_drawn: Annotated[
        Literal["upright", "stored", "scaled"] | None,
        Flag(
            "What boxes were drawn on, if their declared size cannot tell: the image as viewers show it, its "
            "pixels before the EXIF turn, or a copy of that size."
        ),
    ] = None
    pair: Pairs = ()
    fps: Fps = None
    size: Annotated[int, Flag("The size in pixels; 0 keeps the original size.", "N", least=0, most=16383)] = (
        256
    )
    fit: Annotated[
        Literal["shorter", "longer", "area", "crop", "pad"],
        Flag("Scale a side to --size or the area to its square, or crop or pad to a square of it."),
    ] = "shorter"
    encode: Annotated[Literal["jpg", "png", "webp"], Flag("The stored images' format.")] = "jpg"
    quality: Annotated[int, Flag("The JPEG or WebP quality.", "N", least=1, most=100)] = 90
    background: Annotated[
        str | tuple[int, int, int],
        Flag(
            "The colour behind transparency and padding: white, black, grey, #RRGGBB or R,G,B. auto is "
            "white, or black if white would hide the image.",
            "COLOUR",
        ),
    ] = "auto"
    window: Window = None
    ignore_exif: Annotated[bool, Flag("Do not turn images upright by their EXIF orientation.")] = False
    min_size: Annotated[int, Flag("Leave out images whose shorter side has fewer pixels.", "N", least=0)] = 0
    max_pixels: Annotated[int, Flag("Reject images with more pixels.", "N", least=1)] = 500_000_000
    max_rejects: MaxRejects = None
    allow_loss: AllowLoss = False
    decode_timeout: Annotated[int, Flag("Reject a file that takes longer to decode.", "SECONDS", least=1)] = (
        600
    )
    seed: Seed = 0
    config: Config = None
    workers: Workers = None
    executor: Executor = "local"
    task: TaskFlag = None
    commit_only: CommitOnly = False
    dry_run: Annotated[
        bool, Flag("Describe SRC and estimate time and disk space, without changing anything.")
    ] = False

    @property
    def sources(self) -> list[AnyPath]:
        """Everything that images are read from."""
        pair_folders = (pair.place for pair in self.pairs if not pair.template)
        return [*self.sources_by_split.values(), *self.mask_folders, *pair_folders]

    @property
    def has_no_files(self) -> bool:
        """With `append`, an empty folder lets options be changed when no source is left."""
        return all(os.path.isdir(one) and not os.listdir(one) for one in self.sources_by_split.values())

    @property
    def heads(self) -> list[Head]:
        return [Head.read(str(text)) for text in self.field]

    @property
    def pairs(self) -> list[Pair]:
        return [Pair.read(str(text)) for text in self.pair]

    @property
    def pair_templates(self) -> list[Template]:
        return [template for pair in self.pairs if (template := pair.template)]

    @property
    def sources_by_split(self) -> dict[str | None, AnyPath]:
        """SRC, and the sources that are one split as a whole."""
        return {
            None: self.source,
            **{split: one for split, one in ((VAL, self.val), (TEST, self.test)) if one},
        }

    @property
    def mask_folders(self) -> list[AnyPath]:
        return [masks for masks in self.masks if not is_template(masks)]

    @property
    def mask_templates(self) -> list[Template]:
        return [Template.of_files(str(masks), "--masks") for masks in self.masks if is_template(masks)]

    @property
    def templates(self) -> list[Template]:
        return [Template.of_layout(str(text)) for text in self.layout]

    def __post_init__(self) -> None:
        super().__post_init__()
        read_background(self.background)
        read_window(self.window)
        read_reject_limit(self.max_rejects, 0)
        read_task(self.task, self.commit_only)
        if self.dry_run and (self.task is not None or self.commit_only):
            raise UsageError("--dry-run looks at the whole stage: leave out --task and --commit-only.")
        if self.size == 0 and self.fit in ("crop", "pad"):
            raise UsageError(f"--fit {self.fit} makes squares of --size, so --size cannot be 0.")
        if self.mask_fill and self.fit != "pad":
            raise UsageError("--mask-fill is for padding; add --fit pad, or give --mask-fill none.")
        if self.label_sep == "":
            raise UsageError("--label-sep needs a text, such as ';' or ' '.")
        for condition in self.where:
            read_condition(str(condition))
        read_renames(self.rename_class)
        read_mask_ids(self.mask_ids)
        SplitNames.read(self.split_names)
        check_names(self.heads, self.pairs)
        if self.mask_templates and self.mask_folders:
            raise UsageError("--masks takes folders or templates, but not both at once.")
        self._check_filled(self.mask_templates, "--masks", "masks/{id}.png")
        self._check_filled(self.pair_templates, "--pair", "depth=depth/{id}.png")

    def _check_filled(self, templates: Sequence[Template], flag: str, example: str) -> None:
        captures = [set(template.captures) for template in self.templates]
        for template in templates:
            if not any(own.issuperset(template.captures) for own in captures):
                names = ", ".join(f"{{{name}}}" for name in template.captures)
                raise UsageError(
                    f"{flag} '{template.text}' is filled from an image's path, so give a --layout that "
                    f"captures {names}, as in --layout 'images/{{id}}.jpg' {flag} '{example}'."
                )
