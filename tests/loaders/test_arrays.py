import subprocess
import sys
from types import GeneratorType

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loaders import batch_generator


@given(st.integers(0, 40), st.integers(1, 12), st.integers(0, 99), st.booleans())
def test_batches_follow_default_rng_and_leave_the_inputs_alone(count, batch_size, seed, drop_last):
    inputs, targets = np.arange(count * 2).reshape(count, 2), np.arange(count)
    batches = batch_generator(inputs, targets, batch_size, seed, drop_last)
    assert isinstance(batches, GeneratorType)
    order = []
    for x, y in batches:
        assert np.array_equal(x, inputs[y])
        assert len(y) == (batch_size if drop_last else min(batch_size, count - len(order)))
        order += y.tolist()
        x[:] = y[:] = -1
    kept = count - count % batch_size if drop_last else count
    assert order == np.random.default_rng(seed).permutation(count)[:kept].tolist()
    assert (inputs >= 0).all()
    assert targets.tolist() == list(range(count))


@pytest.mark.parametrize("arguments", [([1, 2], [1], 1), (3, 3, 1), ([1], [1], 0)])
def test_wrong_arguments_raise_at_the_call(arguments):
    with pytest.raises(ValueError, match=r"one row per sample|batch_size"):
        batch_generator(*arguments)


def test_it_works_without_torch_and_the_rest_says_what_to_install():
    script = """
import sys
sys.modules["torch"] = None
import loaders
print(len(list(loaders.batch_generator([1, 2, 3], [4, 5, 6], 2))))
loaders.ShardLoader
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "2\n"
    assert "pip install 'shardprep[torch]'" in done.stderr
