"""The parts of a source: who has the last word, and that one more needs only its line in a list."""

import json
import shutil

import pytest

from prep.format import Field
from prep.options.resize import ResizeOptions
from prep.sources import annotations
from prep.sources import scan as scanning
from prep.sources.annotations.draft import Said
from prep.sources.containers import CONTAINERS
from prep.sources.containers.container import Container, Contents
from prep.sources.entries import read_entry
from prep.sources.stores import read_stored
from prep.sources.stores.cells import entries
from tests.helpers import encoded, put, put_pictures, texture


def test_a_table_overrules_a_sidecar_which_overrules_a_folder(tmp_path, src):
    put_pictures(src, ["train/7/a.jpg", "val/7/b.jpg", "val/8/c.jpg", "val/8/d.jpg"])
    for stem, number in (("train/7/a", "0"), ("val/7/b", "1"), ("val/8/d", "-1")):
        put(src / f"{stem}.cls", number)
        put(src / f"{stem}.txt", "beside")
    table = put(tmp_path / "table.csv", "path,label,caption\ntrain/7/a.jpg,1,listed\n")
    rows = scanning.scan(ResizeOptions(src, "work", labels=[table]), tmp_path).rows
    assert rows["labels"].to_pylist() == [["1"], ["1"], ["8"], None]
    assert rows["text"].to_pylist() == ["listed", "beside", None, "beside"]


def test_a_further_reader_brings_its_field(tmp_path, src, monkeypatch):
    title = Field("title", "text", "title.txt", form="caption")

    def read(draft):
        yield Said(draft.wanted()[1:], {"title": ["second"], "label": ["bird"]}, fields=[title])

    monkeypatch.setattr(scanning, "OF_EACH_SOURCE", (*annotations.OF_EACH_SOURCE, read))
    put_pictures(src, ["cat/1.jpg", "dog/2.jpg"])
    found = scanning.scan(ResizeOptions(src, "work"), tmp_path)
    assert found.schema["title"] == title
    assert found.schema.label.classes == ("bird", "cat")
    assert found.rows["title"].to_pylist() == [None, "second"]


class Albums(Container):
    """A JSON list of pictures in hexadecimal, which are one group."""

    name = "album"

    def open(self, listing, opening):
        albums = [entry for entry in listing.others if entry.suffix == ".album"]
        pages = [
            album._replace(path=f"{album.path}#{page}", container=self.name)
            for album in albums
            for page in range(len(json.loads(read_stored(album))))
        ]
        listing.remove({album.path for album in albums})
        listing.images.extend(pages)
        paths = [page.path for page in pages]
        return Contents(paths, {}, {"album": [path.partition("#")[0] for path in paths]}, "album")

    def read(self, entry):
        return bytes.fromhex(json.loads(read_stored(entry))[int(entry.path.rpartition("#")[2])])


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_further_container_is_read_from_any_store(tmp_path, src, monkeypatch, packing):
    monkeypatch.setitem(CONTAINERS, Albums.name, Albums())
    pictures = [encoded(texture(seed)) for seed in range(4)]
    put(src / "cat/a.album", json.dumps([picture.hex() for picture in pictures[:3]]))
    put(src / "dog/b.album", json.dumps([pictures[3].hex()]))
    source = shutil.make_archive(tmp_path / "packed", packing, src) if packing else src
    found = scanning.scan(ResizeOptions(source, "work"), tmp_path / "spool")
    assert list(map(read_entry, entries(found.rows["source"]))) == pictures
    assert found.rows["labels"].to_pylist() == [["cat"]] * 3 + [["dog"]]
    assert found.columns[found.facts.group_column].to_pylist() == ["cat/a.album"] * 3 + ["dog/b.album"]
