"""Finding and running the files of recipes/."""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

from torch import nn

RECIPES = Path(__file__).parents[2] / "recipes"


def recipe(name):
    """Tests name a recipe through this call, which is how test_index.py knows that it has a test."""
    return RECIPES / name


def run_script(path, *arguments):
    """Run a script in this process, which saves importing torch again."""
    with patch.object(sys, "argv", [str(path), *map(str, arguments)]):
        runpy.run_path(str(path), run_name="__main__")


def tiny_model(_name, num_classes):
    """It has batch norm and dropout, the two things that make resuming and validating go wrong."""
    features = [nn.Conv2d(3, 8, 4, stride=4), nn.BatchNorm2d(8), nn.ReLU(), nn.AdaptiveAvgPool2d(2)]
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(), nn.Linear(32, num_classes))
