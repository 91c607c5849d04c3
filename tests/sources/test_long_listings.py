"""What keeps a long listing out of memory gives the same results as lists and tables do."""

from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import prep
from prep import columns, spill
from prep.errors import PrepError
from prep.options.templates import Template
from prep.sources.annotations.tables import matching
from prep.sources.layout.partners import find_partners
from prep.sources.layout.reading import Layout
from prep.sources.split_columns import split_options
from prep.sources.stores import packed
from prep.sources.stores.packed import Entries, Keyed
from prep.sources.stores.store import Entry
from tests.containers.support import grey, scan, shard, stack
from tests.helpers import encoded, put, texture
from tests.objects.support import coco, labelme, put_all, voc

LISTS = st.lists(st.tuples(st.text(max_size=3), st.integers(0, 9))).map(
    lambda files: [Entry(path, "folder", "\udce9", position) for path, position in files]
)


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "LOOSE", 3)
        patch.setattr(packed, "_BLOCK", 2)
        patch.setattr(spill, "PIECE", 3)
        patch.setattr(columns, "_AT_ONCE", 2)
        yield


@settings(max_examples=60)
@given(LISTS, LISTS)
def test_packed_entries_behave_as_a_list(first, second):
    entries, other, plain = Entries(first), Entries(second), first + second
    entries.extend(other)
    assert (list(entries), list(other)) == (plain, second)
    assert [entries[at] for at in range(-len(plain), len(plain))] == plain * 2
    assert entries[1::2] == plain[1::2]
    assert list(entries.sorted()) == sorted(plain)
    assert list(entries.where(lambda entry: entry.position % 2)) == [one for one in plain if one.position % 2]


@settings(max_examples=60)
@given(LISTS, LISTS)
def test_keyed_entries_behave_as_a_dict(entries, asked):
    keyed = Keyed(entries, lambda entry: entry.path[1:])
    plain = {entry.path[1:]: entry for entry in entries}
    for key in (*plain, *(entry.path for entry in asked)):
        assert keyed.get(key) == plain.get(key)


NAMES = st.lists(
    st.tuples(
        st.sampled_from(["", "a/", "b/", "a/b/"]), st.sampled_from("aAb17"), st.sampled_from(["", ".jpg"])
    ),
    min_size=7,
).map(lambda names: pa.array(list(map("".join, names)), pa.large_string()))


@settings(max_examples=60)
@given(NAMES, NAMES)
def test_rows_find_the_same_files_in_lots(keys, paths):
    in_lots = matching.match(keys, paths.unique())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "PIECE", 99)
        np.testing.assert_equal(vars(matching.match(keys, paths.unique())), vars(in_lots))


@settings(max_examples=60)
@given(st.lists(st.none() | st.text(max_size=3), max_size=12), st.data())
def test_a_spilled_table_has_the_same_rows_and_leaves_no_file(tmp_path_factory, cells, data):
    folder, table = tmp_path_factory.getbasetemp() / "spill", pa.table({"text": pa.array(cells, pa.string())})
    kept = spill.spilled(spill.pieces(table), folder)
    numbers = np.array(data.draw(st.lists(st.integers(-1, len(cells) - 1))), np.int64)
    assert kept == table
    assert pa.concat_tables(spill.taken(kept, numbers))["text"].to_pylist() == [
        None if number < 0 else cells[number] for number in numbers
    ]
    assert not list(folder.glob("*"))


@settings(max_examples=60)
@given(*[st.lists(st.sampled_from([None, b"\0\0", b"a\0", b"\0a", b"aa"]), max_size=9)] * 2)
def test_hashes_are_found_as_arrow_finds_them(values, column):
    values, column = (pa.chunked_array([cells[:2], cells[2:]], pa.binary(2)) for cells in (values, column))
    expected = pc.index_in(values, column, skip_nulls=True).fill_null(-1)
    assert spill.rows_with(values, spill.by_hash(column)).tolist() == expected.to_pylist()


def test_a_resize_that_spills_gives_the_same_table(tmp_path, monkeypatch):
    for number in range(30):
        folder = tmp_path / ("src", "val")[number % 2] / "abc"[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9), (number * 8, 0, 0)).save(folder / f"{number}.png")
        if number % 7:
            Image.new("L", (9, 9), number % 3).save(folder / f"{number}_mask.png")
        if number % 4:
            (folder / f"{number}.txt").write_text(f"caption {number}")
        if number % 5:
            (folder / f"{number}.png.JSON").write_text(f'{{"key{number // 10}": {number}}}')
    (labels := tmp_path / "sites.csv").write_text("path,site\n" + "".join(f"{n},s{n}\n" for n in range(30)))

    def tables(work):
        for _ in range(2):
            options = {"labels": labels, "label_col": "none", "keep_cols": ["site", "key2"]}
            prep.resize(tmp_path / "src", work, val=tmp_path / "val", workers=1, **options)
        return [path.name for path in work.glob("tables/*")]  # They are named after their content.

    on_disk = tables(tmp_path / "spilled")
    monkeypatch.setattr(packed, "LOOSE", 99)
    monkeypatch.setattr(spill, "PIECE", 99)
    assert on_disk == tables(tmp_path / "whole") != []


FILES = list(map("".join, product(["train/", "val/", "m/"], ["a", "b", "ab", "bb"], [".j", ".p"])))
PATHS = st.lists(st.sampled_from(FILES), unique=True, max_size=12)
TEMPLATES = st.sampled_from(["m/{id}.p", "m/{id}.*", "{split}/{id}.p", "{split}/{id}b.*", "*/{id}.j"])


def plain_partners(layout, paths, templates):
    """By trying every file for every image. None if that is ambiguous."""
    found = {}
    for path in filter(layout.match, paths):
        captures = layout.match(path).captures
        for template in templates:
            fits = filter(None, map(template.compiled(layout.patterns).fullmatch, set(paths) - {path}))
            if own := [fit[0] for fit in fits if all(fit[n] == captures[n] for n in template.captures)]:
                found[path] = own
                break
    splits = {(own[0], layout.match(path).meaning.given_split) for path, own in found.items()}
    if any(own[1:] for own in found.values()) or len(dict(splits)) < len(splits):
        return None
    return {path: own[0] for path, own in found.items() if path not in dict(splits)}


@settings(max_examples=150)
@given(PATHS, st.lists(TEMPLATES, min_size=1, max_size=2))
def test_templates_pair_as_a_plain_search_does(paths, texts):
    layout, templates = Layout.of(["{split}/{id}.*"]), [Template.of_files(text, "--masks") for text in texts]
    files = Entries(Entry(path, "folder", path) for path in paths)
    arguments = layout, files, [(template, files) for template in templates], "--masks"
    if (expected := plain_partners(layout, paths, templates)) is None:
        with pytest.raises(PrepError, match="both"):
            find_partners(*arguments)
        return
    fitting, numbers, is_spare, _ = find_partners(*arguments)
    assert {path: fitting[at].path for path, at in zip(paths, numbers, strict=True) if at >= 0} == expected
    spare = {file.path for file in fitting} - {*expected, *expected.values()}
    assert sorted(file.path for file in fitting.only(is_spare)) == sorted(spare)


def test_pairs_containers_and_our_own_shards_give_the_same_table_when_they_spill(tmp_path, monkeypatch):
    for number in range(12):
        for folder, mode in (("src/img", "RGB"), ("src/gt", "L"), ("depth", "RGB")):
            put(tmp_path / folder / f"{number}.png", encoded(Image.new(mode, (9, 9), number * 20), "PNG"))
        put(tmp_path / f"src/img/{number}.txt", f"caption {number}")
    for number in range(3):
        pictures = [texture(5 * number + row) for row in range(5)]
        put(tmp_path / f"held/{number}.parquet", shard(pictures, **{f"site{number}": list("abcde")}))
        put(tmp_path / f"held/{number}.tif", stack(list(map(np.asarray, pictures))))
        put(tmp_path / f"held/Doe{number}x/{number}.dcm", scan(grey(number), PatientID=f"Doe{number}x"))
    masks = [None, *[{"bytes": encoded(Image.new("L", pictures[0].size), "PNG"), "path": None}] * 4]
    put(tmp_path / "held/masked.parquet", shard(pictures, mask=masks))
    put(tmp_path / "held/broken.parquet", b"PAR1")
    paired = {"layout": "img/{id}.png", "masks": "gt/{id}.png", "pair": f"depth={tmp_path / 'depth'}"}
    prep.run(tmp_path / "src", tmp_path / "out", work=tmp_path / "work", tie="exact", workers=1, **paired)

    def tables(work):
        for source, options in (
            ("src", paired),
            ("held", {"label_col": "none", "layout": "**/*", "max_rejects": 1}),
            ("out", {}),
        ):
            assert prep.resize(tmp_path / source, work / source, workers=1, **options).kept >= 12
        return sorted(path.name for path in work.glob("*/tables/*"))

    on_disk = tables(tmp_path / "spilled")
    monkeypatch.setattr(packed, "LOOSE", 99)
    monkeypatch.setattr(spill, "PIECE", 99)
    assert on_disk == tables(tmp_path / "whole") != []


def test_blanks_in_many_spellings_do_not_hide_a_column_of_splits():
    cells = pa.array(["train", "", "NA", "na", "Na", "null", "NULL", "Null", "NaN", "test"])
    assert split_options("Usage", cells).values == ["test", "train"]


def test_objects_give_the_same_table_when_they_spill(tmp_path, monkeypatch):
    names = [f"{number}.png" for number in range(14)]
    for (number, name), source in product(enumerate(names), ["coco", "voc", "yolo", "labelme"]):
        own = [("cat" if at % 2 else "dog", at, number, at + 9, number + 9) for at in range(number % 5)]
        files = {
            "voc": {f"Annotations/{number}.xml": voc(*own)},
            "yolo": {f"labels/{number}.txt": "".join(f"{x % 2} 0.{x + 3} 0.5 0.2 0.2\n" for _, x, *_ in own)},
            "labelme": {
                f"{number}.json": labelme(*((one[0], "rectangle", [one[1:3], one[3:]]) for one in own))
            },
        }
        picture = encoded(texture(number).resize((64, 48)), "PNG")
        put_all(tmp_path / source, {f"images/{name}": picture, **files.get(source, {})})
    notes = [{"image_id": at * 5 % 12 + 1, "bbox": [at, 1, 9, 9]} for at in range(40)]
    overlapping = {"a.json": coco(names[:12], notes[:30]), "b.json": coco(names[:12], notes[10:])}
    put_all(tmp_path, overlapping)
    put_all(tmp_path / "voc/ImageSets/Main", {"train.txt": "\n".join(names[:11]), "val.txt": "images/11\n12"})
    put(tmp_path / "voc/other.json", coco(names[:3], notes[:1]))
    prep.run(tmp_path / "labelme", tmp_path / "out", work=tmp_path / "work", tie="exact", workers=1)

    def tables(work):
        found = [
            prep.resize(tmp_path / source, work / source, workers=1, allow_loss=True, **options).objects
            for source, options in (
                ("coco", {"labels": [tmp_path / name for name in overlapping]}),
                ("voc", {}),
                ("yolo", {"fit": "pad", "size": 32, "exclude": "4.png"}),
                ("labelme", {}),
                ("out", {}),
            )
        ]
        assert found == [40, 21, 22, 26, 26]
        return sorted(path.name for path in work.glob("*/tables/*"))

    on_disk = tables(tmp_path / "spilled")
    monkeypatch.setattr(packed, "LOOSE", 99)
    monkeypatch.setattr(spill, "PIECE", 99)
    assert on_disk == tables(tmp_path / "whole") != []


def test_new_pairs_are_not_mixed_with_those_in_our_own_shards(tmp_path):
    for number, folder in product(range(4), ["src", "old", "new"]):
        put(tmp_path / folder / f"{number}.png", encoded(texture(number), "PNG"))
    (tmp_path / "new/3.png").unlink()
    prep.run(
        tmp_path / "src",
        tmp_path / "out",
        work=tmp_path / "work",
        pair=f"depth={tmp_path / 'old'}",
        ratios="train=1",
        workers=1,
    )
    again = prep.resize(
        tmp_path / "out", tmp_path / "again", pair=f"depth={tmp_path / 'new'}", allow_loss=True, workers=1
    )
    assert (again.kept, again.filtered) == (3, 1)


def test_the_samples_that_keep_their_stored_mask_beside_new_ones_are_named(tmp_path, caplog):
    for number in range(4):
        put(tmp_path / f"src/{number}.png", encoded(picture := texture(number), "PNG"))
        for value, folder in enumerate(["old", "new"], 1):
            put(tmp_path / folder / f"{number}.png", encoded(Image.new("L", picture.size, value), "PNG"))
    (tmp_path / "new/3.png").unlink()
    prep.run(tmp_path / "src", tmp_path / "out", masks=tmp_path / "old", ratios="train=1", workers=1)
    assert "Kept the mask" not in caplog.text
    assert prep.resize(tmp_path / "out", tmp_path / "again", masks=tmp_path / "new", workers=1).kept == 4
    assert "Kept the mask that is stored with 1 image, as --masks has no other: 3.png." in caplog.text


def test_a_template_may_be_given_twice():
    files, template = (
        [Entry(path, "folder", path) for path in ("a.j", "a.p")],
        Template.of_files("{id}.p", "--masks"),
    )
    assert find_partners(Layout.of(["{id}.j"]), files, [(template, files)] * 2, "--masks").used == {"{id}.p"}
