"""The options of `prep erase`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from prep.errors import UsageError
from prep.options.base import AllowLoss, AnyPath, Flag, Options
from prep.options.conditions import Condition, read_condition


@dataclass(frozen=True)
class EraseOptions(Options):
    """Remove images, their copies and all that is known of them from WORK, for good.

    They stay out even if the source still has them. The next `prep shard` or `prep run` takes them out of
    the dataset, and the summary names each dataset that holds them until then. The source is not needed, and
    not touched.

    Examples:
      prep erase data.work/ --where patient_id=P7 --dry-run
      prep erase data.work/ --where patient_id=P7
      prep erase data.work/ --where path=cat/0012.jpg
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    where: Annotated[Sequence[str], Flag("Erase the images that meet all of these.", "CONDITION")] = ()
    dry_run: Annotated[bool, Flag("Say what would be erased, without changing anything.")] = False
    allow_loss: AllowLoss = False

    @property
    def conditions(self) -> list[Condition]:
        return [read_condition(str(text)) for text in self.where]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.conditions:
            raise UsageError("Say which images to erase with --where, as in --where patient_id=P7.")
