"""The comparison shows a gap where images leak, none where they do not, and treats both sides alike."""

import logging
import re
import runpy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.helpers import put, put_pictures, texture
from tests.recipes.support import recipe, run_script

SCRIPT = recipe("honest_accuracy.py")
dealt_at_random = runpy.run_path(str(SCRIPT))["dealt_at_random"]


@pytest.fixture(autouse=True)
def with_the_log_level_restored(caplog):
    """The script quietens prep's logger, which later tests listen to."""
    caplog.set_level(logging.WARNING, "prep")


def measure(capsys, *arguments):
    """Accuracy on val and on new data: for the random split, then for prep's."""
    run_script(SCRIPT, *arguments, "--seeds", 1)
    printed = capsys.readouterr().out
    table = re.findall(r"^(?:random|prep's) split +(\S+) +(\S+)", printed, re.MULTILINE)
    return printed, *np.array(table, float)


def test_on_the_generated_scans_only_the_random_split_overstates(capsys):
    printed, random, ours = measure(capsys)
    assert "generated" in printed
    assert random[0] - random[1] > 10
    assert ours[0] - ours[1] < (random[0] - random[1]) / 2


def test_a_label_that_generalises_shows_no_gap_with_the_users_table_and_groups(tmp_path, capsys):
    table = ["file,person,tint"]
    for i in range(60):
        tint = ("red", "blue")[i // 3 % 2]
        put(tmp_path / f"src/{i}.jpg", Image.blend(texture(i), Image.new("RGB", (64, 48), tint), 0.6))
        table.append(f"{i}.jpg,p{i // 3},{tint}")
    labels = put(tmp_path / "table.csv", "\n".join(table))
    options = ("--labels", labels, "--label-col", "tint", "--group-by", "person", "--steps", 40)
    printed, random, ours = measure(capsys, tmp_path / "src", *options)
    assert "generated" not in printed
    assert "36/12/12 images" in printed
    assert [*random, *ours] == [100] * 4


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), min_size=1), st.integers(0, 9))
def test_the_random_split_has_the_same_new_data_sizes_and_class_mix(samples, seed):
    splits, labels = torch.tensor(samples).T
    dealt = dealt_at_random(splits, labels, seed)
    assert torch.equal(dealt == 2, splits == 2)
    assert sorted(zip(dealt.tolist(), labels.tolist(), strict=True)) == sorted(samples)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([f"{i}.jpg" for i in range(10)], (), "needs one class"),
        ([f"{i % 2}/{i}.jpg" for i in range(10)], ("--group-by", "folder"), "too few"),
        ([f"{i % 2}/{i}.jpg" for i in range(10)], ("--group-by", "patient"), "patient"),
    ],
)
def test_data_that_cannot_be_compared_is_refused_in_a_sentence(tmp_path, names, options, message):
    with pytest.raises(SystemExit, match=message):
        run_script(SCRIPT, put_pictures(tmp_path, names), *options)
