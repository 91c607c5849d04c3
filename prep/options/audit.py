"""The options of `prep audit`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.options import resize
from prep.options.base import AnyPath, Flag, Options, Workers
from prep.options.split import GroupBy, GroupPattern, check_group_options


@dataclass(frozen=True)
class AuditOptions(Options):
    r"""Find the leaks between the splits that SRC already has, and exit with 1 if there are any.

    It says what share of val and test is contaminated, and by what: copies, variants or shared groups.
    SRC is never written to.

    Examples:
      prep audit dataset/
      prep audit train/ --test test/ --labels meta.csv --group-by patient_id
      prep audit frames/ --group-pattern '([^/]+)_\d+\.jpg' --work audit/
    """

    source: Annotated[AnyPath, Flag(metavar="SRC")]
    _: KW_ONLY
    group_by: GroupBy = ()
    group_pattern: GroupPattern = None
    tie: Annotated[
        Literal["exact", "copies", "variants"],
        Flag("Which duplicates count as leaks."),
    ] = "variants"
    work: Annotated[AnyPath | None, Flag("Keep the workspace here, with its report.", "DIR")] = None
    # The rest say how to read the source, and go to resize under the same names.
    layout: resize.Layouts = ()
    val: resize.ValSource = None
    test: resize.TestSource = None
    include: resize.Include = ()
    exclude: resize.Exclude = ()
    labels: resize.Tables = ()
    path_col: resize.PathColumn = None
    label_col: resize.LabelColumns = ()
    label_kind: resize.LabelKind = None
    split_col: resize.SplitColumn = None
    split_names: resize.SplitSpellings = None
    encoding: resize.Encoding = None
    masks: resize.Masks = ()
    pair: resize.Pairs = ()
    fps: resize.Fps = None
    window: resize.Window = None
    max_rejects: resize.MaxRejects = None
    workers: Workers = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_group_options(self.group_by, self.group_pattern)
