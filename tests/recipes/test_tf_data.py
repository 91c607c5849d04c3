"""TensorFlow is too large for the `dev` extra, so the recipe runs only where it has been installed."""

import importlib.util
import json
import re
import subprocess
import sys

import pytest
from PIL import Image

import prep
from tests.format.test_exports import examples
from tests.helpers import put
from tests.recipes.support import recipe

SCRIPT = recipe("tf_data.py")
READ = """
import json, runpy, sys
batches = runpy.run_path(sys.argv[1])["batches"](sys.argv[2], batch_size=7)
samples = batches.unbatch().as_numpy_iterator()
print(json.dumps([[round(float(image.mean())), int(label)] for image, label in samples]))
"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Twenty flat images whose grey gives their class away, in several files."""
    folder = tmp_path_factory.mktemp("tf")
    for i in range(20):
        put(folder / f"src/{'ab'[i % 2]}/{i}.png", Image.new("RGB", (40 + i, 30), (10 * i,) * 3))
    prep.resize(folder / "src", folder / "work", encode="png", workers=1)
    prep.shard(folder / "work", folder / "out", format="tfrecord", shard_size="20KB")
    return folder / "out"


def test_every_record_has_the_features_that_the_recipe_parses(out):
    wanted = re.findall(r'"(\w+)": tf\.io\.FixedLenFeature\(\[\], tf\.(\w+)\)', SCRIPT.read_text())
    records = [record for file in out.glob("train-*.tfrecord") for record in examples(file)]
    assert (len(wanted), len(records)) == (2, 20)
    for name, kind in wanted:
        assert {tuple(map(type, record[name])) for record in records} == {
            ({"string": bytes, "int64": int}[kind],)
        }


@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs `pip install tensorflow-cpu`")
def test_tensorflow_reads_every_image_once_with_its_label(out):
    def python(*arguments):
        done = subprocess.run([sys.executable, *arguments, SCRIPT, out], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert sorted(json.loads(python("-c", READ))) == [[10 * i, i % 2] for i in range(20)]
    assert python() == "20 samples in an epoch\n"
