"""`prep run --config`: flags win over the file, and a mistake in the file is named."""

import pytest

import prep
from prep.cli.commands import COMMANDS
from prep.cli.options import given
from prep.options.run import RunOptions, stage_fields, stage_options
from tests.helpers import put

RECIPE = 'size = 64\nfit = "pad"\nignore-exif = true\nresplit = false\nexclude = ["a", "b"]\nseed = 3\n'


def stages(recipe, *flags):
    """The stages' options for this command line."""
    (run,) = (command for command in COMMANDS if command.name == "run")
    context = run.make_context("run", ["src", "out", *flags])
    values = given(context, context.params)
    return stage_options(RunOptions(values.pop("source"), values.pop("out"), config=recipe), values)


def test_the_file_holds_where_no_flag_is_given(tmp_path):
    got = stages(put(tmp_path / "r.toml", RECIPE))
    assert (got.resize.size, got.resize.ignore_exif, got.resize.exclude) == (64, True, ("a", "b"))
    assert (got.split.seed, got.shard.seed, got.split.resplit) == (3, 3, False)


def test_flags_override_the_file_even_at_their_defaults(tmp_path):
    flags = "--size 256 --fit shorter --seed 0 --no-ignore-exif --resplit --exclude c --exclude d"
    got = stages(put(tmp_path / "r.toml", RECIPE), *flags.split())
    assert (got.resize.size, got.resize.fit, got.split.seed, got.shard.seed) == (256, "shorter", 0, 0)
    assert (got.resize.ignore_exif, got.split.resplit, got.resize.exclude) == (False, True, ("c", "d"))


@pytest.mark.parametrize("field", [f for f in stage_fields() if f.kind is bool], ids=lambda field: field.name)
def test_every_switch_of_a_recipe_can_be_turned_off(tmp_path, field):
    recipe = put(tmp_path / "r.toml", f"{field.name} = true")
    assert stages(recipe) != stages(None) == stages(recipe, f"--no-{field.spelling[2:]}")


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("qualty = 80", "did you mean 'quality'"),
        ('work = "w"', "give that in the command"),
        ("[resize]\nsize = 64", "no [section]"),
        ('size = "64"', "--size must be a whole number"),
        ("max_rejects = 0.5", "text or a whole number"),
        ('resplit = "yes"', "true or false"),
        ("exclude = [1]", "--exclude must be text"),
        ('format = "tar"', "one of wds"),
        ("size = ", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_wrong_usage_that_names_the_file(tmp_path, line, complaint):
    with pytest.raises(prep.UsageError) as error:
        stages(put(tmp_path / "r.toml", line))
    assert complaint in str(error.value)
    assert "r.toml" in str(error.value)


@pytest.mark.parametrize(
    ("lines", "flags", "min_size", "warning"),
    [
        ("min-size = 1\nmin_size = 2", [], 2, "twice"),
        ("", [], 0, "sets no option"),
        ("min-size = false", [], 0, "false counts as 0"),
        ('min-size = "set by the job"', ["--min-size", "8"], 8, None),
    ],
)
def test_a_file_that_the_first_release_took_still_works(tmp_path, caplog, lines, flags, min_size, warning):
    assert stages(put(tmp_path / "r.toml", lines), *flags).resize.min_size == min_size
    assert [warning in message for message in caplog.messages] == [True] * bool(warning)
