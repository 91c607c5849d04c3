"""The options of `prep split`."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.errors import UsageError
from prep.options.base import NONE, AnyPath, Config, Flag, Options, Seed
from prep.options.resize import Encoding, LabelSeparator, SplitColumn, SplitSpellings
from prep.options.splits import Put, Ratios, SplitNames, read_ratios, read_split
from prep.splits import TRAIN, VAL

NO_GROUPS = "none"
COLUMNS_OF_A_TABLE = ("label_col", "label_sep", "path_col", "split_col", "split_names", "encoding")
"""The options that say how to read a TABLE. For a workspace, resize has them."""

GroupBy = Annotated[
    Sequence[str], Flag("Keep images together by this column, by folder, or by none.", "COLUMN")
]
GroupPattern = Annotated[
    str | None, Flag("Keep images together by what this captures from their paths.", "REGEX")
]


@dataclass(frozen=True)
class SplitOptions(Options):
    r"""Divide the images of WORK into train, val and test so that no group or picture spans two.

    Splits that the source has are kept, without their leaks. Run again, it places only the new images. With
    --out it splits the rows of a label table instead, and those that FILE already has stay where they are.

    Examples:
      prep split work/ --group-by patient_id
      prep split work/ --group-pattern '(p\d+)_' --ratios 70/15/15
      prep split work/ --put test:hospital=oslo --balance-by sex --freeze test
      prep split work/ --folds 5 --resplit
      prep split train.csv --label-col target --group-by patient_id --out split.csv
    """

    work: Annotated[AnyPath, Flag(metavar="WORK|TABLE")]
    _: KW_ONLY
    ratios: Annotated[
        Ratios | None,
        Flag(
            "The shares of the splits, such as train=6,val=2,holdout=2. test=1 makes a set to predict on.  "
            "[default: 80/10/10]",
            "RATIOS",
        ),
    ] = None
    group_by: GroupBy = ()
    group_pattern: GroupPattern = None
    folds: Annotated[
        int | None, Flag("Divide train and val into K folds for cross-validation.", "K", least=2, most=100)
    ] = None
    balance_by: Annotated[
        Sequence[str], Flag("Balance this column across the splits, beside the label.", "COLUMN")
    ] = ()
    put: Annotated[
        Sequence[str], Flag("Make SPLIT of the images that match, as in test:site=oslo.", "SPLIT:CONDITION")
    ] = ()
    freeze: Annotated[Sequence[str], Flag("Once it has samples, let no new ones into SPLIT.", "SPLIT")] = ()
    seed: Seed = 0
    on_leak: Annotated[
        Literal["withhold", "keep"] | None,
        Flag("What to do with images that link two splits.  [default: withhold, up to a quarter of train]"),
    ] = None
    resplit: Annotated[bool, Flag("Forget all earlier splits and class ids, and start over.")] = False
    no_dedupe: Annotated[bool, Flag("Split although dedupe has not run.")] = False
    config: Config = None
    out: Annotated[AnyPath | None, Flag("With a TABLE: the table to write.", "FILE")] = None
    label_col: Annotated[
        Sequence[str], Flag("With a TABLE: the label column, or each 0/1 column.", "COLUMN")
    ] = ()
    path_col: Annotated[str | None, Flag("With a TABLE: the column that names the files.", "COLUMN")] = None
    label_sep: LabelSeparator = None
    split_col: SplitColumn = None
    split_names: SplitSpellings = None
    encoding: Encoding = None
    escape_formulas: Annotated[
        bool, Flag("With a TABLE: put an apostrophe before spreadsheet formulas.  [default: on]")
    ] = True

    @property
    def predicts(self) -> bool:
        """Whether all is to be one set to predict on."""
        return self.ratios is not None and not read_ratios(self.ratios).get(TRAIN)

    @property
    def puts(self) -> tuple[Put, ...]:
        return tuple(dict.fromkeys(map(Put.read, _unless_none(self.put))))

    @property
    def frozen(self) -> set[str]:
        return {read_split(name, "--freeze") for name in _unless_none(self.freeze)}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.predicts and self.folds:
            raise UsageError("--ratios test=1 leaves nothing to divide into folds; give --folds none.")
        check_group_options(self.group_by, self.group_pattern)
        self._check_steering()
        SplitNames.read(self.split_names)
        if not self.escape_formulas and self.out is None:
            raise UsageError("--no-escape-formulas is for a TABLE with --out; `prep list` always escapes.")

    def _check_steering(self) -> None:
        splits = {"--put": {one.split for one in self.puts}, "--freeze": self.frozen}
        for flag, names in (splits | {"--balance-by": set(self.balance_by)}).items():
            if names and self.predicts:
                raise UsageError(f"--ratios test=1 puts every image in test; give {flag} none.")
        for flag, names in splits.items():
            if VAL in names and self.folds:
                raise UsageError(f"The folds take the place of {VAL}, so {flag} cannot name it.")
        if TRAIN in splits["--put"] and self.on_leak == "keep":
            raise UsageError(f"--on-leak keep leaves leaks in {TRAIN}, so --put cannot choose that split.")


def _unless_none(values: Sequence[str]) -> Sequence[str]:
    return () if list(values) == [NONE] else values


def check_group_options(group_by: Sequence[str], group_pattern: str | None) -> None:
    if NO_GROUPS in group_by and (len(set(group_by)) > 1 or group_pattern is not None):
        raise UsageError("--group-by none excludes every other grouping; give one or the other.")
    if group_pattern is None:
        return
    try:
        captures = re.compile(group_pattern).groups
    except re.error as error:
        raise UsageError(f"--group-pattern '{group_pattern}' is no regular expression: {error}.") from None
    if not captures:
        raise UsageError(
            f"--group-pattern '{group_pattern}' captures nothing; put the id in parentheses: '(p\\d+)_'."
        )
