"""`--config`: flags win over the file, and a mistake in the file is named."""

import pytest

import prep
from prep.cli.commands import COMMANDS
from prep.cli.options import given
from prep.commands.steps import step
from prep.options.run import Stages, given_by_stage, stage_fields
from tests.helpers import command, put, put_pictures, rows

RECIPE = 'size = 64\nfit = "pad"\nignore-exif = true\nresplit = false\nexclude = ["a", "b"]\nseed = 3\n'


def stages(recipe, *flags):
    """The stages' options for this command line."""
    (run,) = (command for command in COMMANDS if command.name == "run")
    context = run.make_context("run", ["src", "out", *flags])
    values = given(context, context.params)
    source, out = values.pop("source"), values.pop("out")
    arguments = [{"source": source, "work": "w"}, {"work": "w"}, {"work": "w"}, {"work": "w", "out": out}]
    by_stage = zip(given_by_stage(recipe, values).items(), arguments, strict=True)
    return Stages(*(step(kind, places, said).options for (kind, said), places in by_stage))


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
        ("min-size = 1\nmin_size = 2", "twice"),
        ("", "sets no option"),
        ("min-size = false", "must be a whole number"),
    ],
)
def test_a_mistake_in_the_file_is_wrong_usage_that_names_the_file(tmp_path, line, complaint):
    with pytest.raises(prep.UsageError) as error:
        stages(put(tmp_path / "r.toml", line))
    assert complaint in str(error.value)
    assert "r.toml" in str(error.value)


def test_a_value_that_a_flag_overrides_is_not_checked(tmp_path):
    recipe = put(tmp_path / "r.toml", 'min-size = "set by the job"')
    assert stages(recipe, "--min-size", "8").resize.min_size == 8


def test_each_stage_takes_its_own_options_from_the_recipe_of_a_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(20)])
    put(tmp_path / "t.csv", "file,kind,site\n" + "".join(f"{i}.jpg,{i % 2},{i // 2}\n" for i in range(20)))
    lines = ["size = 16", 'labels = "t.csv"', 'label_col = "kind"', 'group_by = "site"', 'format = "lmdb"']
    put(tmp_path / "r.toml", "\n".join(lines))
    done = command("resize", "src", "work", "--config", "r.toml")
    assert "also sets --group-by, --format" in done.stderr
    prep.dedupe("work", config="r.toml")
    prep.split("work", config="r.toml")
    assert prep.shard("work", "out", config="r.toml").format == "lmdb"
    assert {row["height"] for row in rows("work").values()} == {16}
    assert len({row["group"] for row in rows("work").values()}) == 10
