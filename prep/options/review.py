"""The options of `prep review`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from prep.options.base import AnyPath, Flag, Options


@dataclass(frozen=True)
class ReviewOptions(Options):
    """Look for wrong labels, outliers and look-alikes across splits in WORK, with a pretrained model.

    It changes no verdict and no dataset: the findings appear in `prep list` and the report, for you to judge.
    It needs the `review` extra, uses a GPU if there is one, and downloads the model unless that is a folder.

    Examples:
      prep review data.work/
      prep review data.work/ --model models/dinov2-base/
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    model: Annotated[
        AnyPath, Flag("An image model on the Hugging Face Hub, or its folder.", "NAME|FOLDER")
    ] = "facebook/dinov2-small"
    workers: Annotated[
        int | None, Flag("The number of CPUs to use.  [default: all usable]", "N", least=1)
    ] = None
