"""With no options a source is read rightly, or the stop offers options with which it is."""

import shlex
from collections import defaultdict

import pytest

from prep.errors import PrepError
from prep.options.resize import ResizeOptions
from prep.sources.scan import scan
from tests.helpers import put
from tests.sources.public import PUBLIC

REPEATABLE = ("layout", "masks", "labels", "label_col", "exclude", "group_by")


def read(tmp_path, **options):
    groups = options.pop("group_by", ())
    return scan(ResizeOptions("src", "work", **options), tmp_path / "spool", groups=groups)


def samples(found):
    rows = (row for row in found.rows.to_pylist() if not row["left_out"])
    return {
        row["path"]: (row["given_split"], row["labels"] and "|".join(row["labels"]))
        + ((row["mask"]["path"],) if row["mask"] else ())
        for row in rows
    }


def offers(error):
    for line in (line for line in error.lines if line.startswith("    --")):
        words, options = shlex.split(line), defaultdict(list)
        for flag, value in zip(words[::2], words[1::2], strict=False):
            options[flag[2:].replace("-", "_")].append(value)
        yield {name: values if name in REPEATABLE else values[0] for name, values in options.items()}


def outcomes(tmp_path, options, rounds=2):
    """What each way through the questions leads to."""
    try:
        return [samples(read(tmp_path, **options))]
    except PrepError as error:
        if not rounds or not (answers := list(offers(error))):
            raise
        return [one for answer in answers for one in outcomes(tmp_path, options | answer, rounds - 1)]


@pytest.fixture(params=PUBLIC.values(), ids=PUBLIC)
def miniature(request, tmp_path, monkeypatch):
    one = request.param
    monkeypatch.chdir(tmp_path)
    for path in (*one.samples, *one.others, *(mask for _, _, *own in one.samples.values() for mask in own)):
        put(tmp_path / "src" / path, b"")
    for path, text in one.texts.items():
        put(tmp_path / path, text)
    return one


def test_right_or_stopped(tmp_path, miniature):
    if miniature.asks:
        with pytest.raises(PrepError):
            read(tmp_path, **miniature.options)
        assert miniature.samples in outcomes(tmp_path, miniature.options)
    else:
        found = read(tmp_path, **miniature.options)
        assert samples(found) == miniature.samples
        typed = read(tmp_path, **miniature.options, layout=found.facts.layout)
        assert samples(typed) == miniature.samples
