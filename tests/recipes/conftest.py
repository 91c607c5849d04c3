import pytest

from tests.loaders.support import class_of, sample, write


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """61 train samples and 11 val: primes, so that no batch size or number of ranks divides them."""
    splits = {
        "train": [sample(number, labels=[class_of(number)]) for number in range(61)],
        "val": [sample(100 + number, labels=[class_of(number)]) for number in range(11)],
    }
    return write(tmp_path_factory.mktemp("data"), splits)
