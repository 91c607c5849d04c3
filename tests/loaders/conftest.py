import pytest

from loaders import ShardDataset, TrainTransform
from tests.loaders.support import INDEXED, class_of, sample, write


@pytest.fixture(scope="session")
def roots(tmp_path_factory):
    """One dataset in both containers: 61 train samples and 11 val."""
    splits = {
        "train": [sample(number, labels=[class_of(number)]) for number in range(61)],
        "val": [sample(100 + number, labels=[class_of(number)]) for number in range(11)],
    }
    return {
        container: write(tmp_path_factory.mktemp(container), splits, container=container)
        for container in ("wds", "lmdb")
    }


@pytest.fixture(scope="session")
def root(roots):
    return roots["wds"]


@pytest.fixture
def train(root):
    return ShardDataset(root, transform=TrainTransform(16), fields=INDEXED)
