"""The options of `prep audit`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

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
    work: Annotated[AnyPath | None, Flag("Keep the findings here, for `prep list`.", "DIR")] = None
    # The rest say how to read the source, and go to resize under the same names.
    val: Annotated[AnyPath | None, Flag("A val split that lies elsewhere.", "SRC")] = None
    test: Annotated[AnyPath | None, Flag("A test split that lies elsewhere.", "SRC")] = None
    include: Annotated[Sequence[str], Flag("Take only the images that match.", "GLOB")] = ()
    exclude: Annotated[Sequence[str], Flag("Leave out the images that match.", "GLOB")] = ()
    labels: Annotated[Sequence[AnyPath], Flag("A label table: CSV, xlsx, JSON, Parquet...", "FILE")] = ()
    path_col: Annotated[str | None, Flag("The column that names the files.", "COLUMN")] = None
    label_col: Annotated[Sequence[str], Flag("The label column, or each 0/1 column.", "COLUMN")] = ()
    masks: Annotated[AnyPath | None, Flag("Segmentation masks, paired with images by stem.", "DIR")] = None
    window: Annotated[
        str | tuple[float, float] | None,
        Flag("The values of 16-bit or float images that become black and white.", "LO:HI|auto"),
    ] = None
    max_rejects: Annotated[
        int | str | None, Flag("Stop at more rejected files.  [default: 1%, but at least 10]", "N|P%")
    ] = None
    workers: Workers = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_group_options(self.group_by, self.group_pattern)
