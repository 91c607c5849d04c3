"""However a table was saved, it gives the same rows, or a message that names the cause."""

import csv
import datetime
import gzip
import io
import json
import re
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils import get_column_letter

from prep.errors import PrepError, UsageError
from prep.sources.annotations.tables import read_labels
from prep.tables import read_table, reader
from tests.helpers import put

HEADER = ["image", "label"]
ROWS = [["007", "naïve"], ["1e3", "NA"], ["x 1", "dog, big"], ["a.b", "None"]]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def as_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def as_xlsx(merge=None, cells=None, **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for place, value in (cells or {}).items():
            sheet[place] = value
        if merge:
            sheet.merge_cells(merge)
    book.save(buffer)
    return buffer.getvalue()


def with_prefixes(workbook):
    """As Microsoft's SDK writes a sheet: `<x:c>` for `<c>`."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook)) as old, zipfile.ZipFile(buffer, "w") as new:
        for name in old.namelist():
            xml = old.read(name)
            if "worksheets" in name:
                xml = re.sub(rb"</?(?=\w)", rb"\g<0>x:", xml).replace(b"xmlns=", b"xmlns:x=")
            new.writestr(name, xml)
    return buffer.getvalue()


def as_ods(rows, tail=""):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in rows)
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {spaces}><office:body><office:spreadsheet><table:table table:name="a">'
            f"{body}{tail}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


def as_parquet(table):
    buffer = io.BytesIO()
    pq.write_table(table, buffer)
    return buffer.getvalue()


def rows_of(table):
    return [list(row.values()) for row in table.cells.to_pylist()]


@pytest.fixture
def read(tmp_path):
    return lambda content, **options: read_table(put(tmp_path / "table", content), **options)


SAVED = {
    "plain": as_csv(),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "tabs": as_csv(delimiter="\t"),
    "semicolons": as_csv(delimiter=";"),
    "bars": as_csv(delimiter="|"),
    "sep line": "sep=:\n" + as_csv(delimiter=":"),
    "windows": as_csv(lineterminator="\r\n").encode("utf-8-sig"),
    "doubled returns": as_csv(lineterminator="\r\r\n"),
    "old mac": as_csv(lineterminator="\r"),
    "utf-16": as_csv().encode("utf-16"),
    "utf-32": as_csv().encode("utf-32"),
    "gzip": gzip.compress(as_csv().encode()),
    "title": "Export of 3 May\n\n" + as_csv(),
    "title with a comma": "Exported,3 May\n" + as_csv(),
    "comments": '# made by "hand, mostly\n' + as_csv().replace("1e3", "# checked\n1e3"),
    "commented header": "# " + as_csv(),
    "empty rows and columns": as_csv([["", *row, ""] for row in [HEADER, ["", ""], *ROWS]]) + "\n\n",
    "spaces": as_csv().replace('1,"dog, big"', '1 , "dog, big" ').replace("image,", " image\xa0, "),
    "nul padding": as_csv().replace("NA", "NA\0\0"),
    "forced text": as_csv().replace("007", '="007"').replace("1e3", '"=""1e3"""'),
    "units row": as_csv([HEADER, ["", "-"], *ROWS]),
    "total": as_csv([HEADER, *ROWS, [], ["Total", "4"], ["Made with a tool"]]),
    "pasted together": as_csv([HEADER, *ROWS[:2]]) + "\ufeff" + as_csv([["Image", "Label"], *ROWS[2:]]),
    "markdown": "".join(f"| {a} | {b} |\n" for a, b in [HEADER, ["---", "---"], *ROWS]),
    "fenced": f"```csv\n{as_csv()}```\n",
    "json": json.dumps(RECORDS, indent=1),
    "json fenced": f"```json\n{json.dumps(RECORDS)}\n```",
    "json wrapped": json.dumps({"version": 2, "data": RECORDS}),
    "json lines": "// exported\n" + "\n\n".join(map(json.dumps, RECORDS)),
    "json key case": json.dumps([*RECORDS[:3], {"Label": "None", "IMAGE ": "a.b"}]),
    "json arrays": json.dumps([HEADER, *ROWS]),
    "json columns": json.dumps({name: [record[name] for record in RECORDS] for name in HEADER}),
    "pandas columns": json.dumps({name: {i: r[name] for i, r in enumerate(RECORDS)} for name in HEADER}),
    "pandas split": json.dumps({"columns": HEADER, "index": [0, 1, 2, 3], "data": ROWS}),
    "parquet": as_parquet(pa.Table.from_pylist(RECORDS)),
    "xlsx": as_xlsx(a=[["Title"], [], HEADER, *ROWS]),
    "xlsx with notes": as_xlsx(notes=[["Read me"], ["made", "today"]], empty=[], data=[HEADER, *ROWS]),
    "ods": as_ods([HEADER, *ROWS]),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_rows(read, way):
    table = read(SAVED[way])
    assert (table.names, rows_of(table)) == (HEADER, ROWS)


@pytest.mark.parametrize(
    ("label", "saved", "asked"),
    [
        ("“naïve”", "cp1252", "latin-1"),
        ("“naïve”", "cp1252", "Windows-1252"),
        ("①ソファ", "cp932", "shift_jis"),
        ("ソファ", "cp932", "cp932"),
        ("猫", "gbk", "gbk"),  # whose bytes are also UTF-8's è
        ("café", "cp850", "cp850"),
        ("café", "utf-16-be", "utf-16-be"),
        ("café", "utf-16", "cp1252"),
        ("café", "utf-8", "cp1252"),
        ("猫の写真", "utf-8", "cp932"),
    ],
)
def test_an_encoding_reads_its_files_and_garbles_no_unicode_one(read, label, saved, asked):
    assert rows_of(read(f"image,label\na,{label}\n".encode(saved), encoding=asked)) == [["a", label]]


@pytest.mark.parametrize("name", ["klingon", "hex", "replacement", "\0"])
def test_an_unknown_encoding_is_wrong_usage(read, name):
    with pytest.raises(UsageError, match="is no encoding"):
        read(SAVED["parquet"], encoding=name)


@given(
    cells=st.lists(st.text('ab é,;|\t"\n0.', max_size=6), min_size=1, max_size=8),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_the_csv_module_writes_comes_back_exactly_with_its_lines(
    tmp_path_factory, cells, separator, quoting
):
    rows = [[f"r{i}", cell] for i, cell in enumerate(cells)]
    text = as_csv([HEADER, *rows], delimiter=separator, quoting=quoting)
    table = read_table(put(tmp_path_factory.mktemp("csv") / "t.csv", text))
    assert table.verbatim["label"].to_pylist() == cells
    assert table.column("label").to_pylist() == [cell.strip() for cell in cells]
    lines = text.split("\n")
    assert all(lines[line - 1].lstrip('"').startswith(f"r{i}") for i, line in enumerate(table.lines))


@given(way=st.sampled_from(sorted(SAVED)), data=st.data())
def test_a_damaged_file_is_read_or_refused_but_never_crashes(tmp_path_factory, way, data):
    content = SAVED[way] if isinstance(SAVED[way], bytes) else SAVED[way].encode()
    start = data.draw(st.integers(0, len(content)))
    content = (
        content[:start] + data.draw(st.binary(max_size=3)) + content[start + data.draw(st.integers(0, 30)) :]
    )
    path = put(tmp_path_factory.mktemp("damaged") / "t", content)
    try:
        table = read_table(path)
    except PrepError as error:
        assert str(path) in str(error)  # noqa: PT017
    else:
        assert len(table.cells) == len(table.lines) > 0


def test_rows_know_their_line_below_titles_and_blank_lines(read):
    assert read("sep=,\nTitle\n\nimage,label\na,x\n\nb,y\n").lines.tolist() == [5, 7]
    assert read("image,label\n\na,x\n\nb,y\n").lines.tolist() == [3, 5]
    assert read(as_xlsx(a=[[], HEADER, [], *ROWS])).where(0).endswith("table row 4")


def test_short_rows_keep_their_places_among_cells_of_several_lines(read):
    table = read('Title\nimage,label,note\na,x,"1\n2"\nb,"y\nz"\n\nc,x,3,\nd, "y" ,"4" or so\n')
    assert rows_of(table) == [["a", "x", "1\n2"], ["b", "y\nz", ""], ["c", "x", "3"], ["d", "y", '"4" or so']]
    assert table.lines.tolist() == [3, 5, 8, 9]


def test_a_cell_may_be_as_long_as_a_mask_in_run_lengths(read):
    rows = [[f"{i}.jpg", "1 " * 600_000 + "1"] for i in range(2)]
    assert rows_of(read(as_csv(rows, delimiter=";"))) == rows


def test_columns_are_found_whatever_their_case_and_a_miss_lists_them(read):
    table = read("Image  ID,Finding Labels\na,b\n")
    assert table.name(" image id") == "Image ID"
    with pytest.raises(PrepError, match=r"no column 'lable'.*'Image ID', 'Finding Labels'"):
        table.column("lable")


def test_expected_names_find_the_header_under_full_rows(read):
    table = read("Autor;Ana\nDatum;3. Mai\nBild;Art\na;1,5\n", expected=["art"])
    assert (table.names, rows_of(table)) == (["Bild", "Art"], [["a", "1,5"]])


def test_a_label_that_looks_like_a_column_name_is_not_the_header(read):
    table = read("bild,art\na,chart\nb,photo\nc,map\nd,text\n")
    assert (table.names, len(table)) == (["bild", "art"], 4)


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("a b.jpg 3\nc.png 10\n", ["path", "label"], [["a b.jpg", "3"], ["c.png", "10"]]),
        (
            "a.jpg big dog, old\nb.jpg\nc.jpg x\n",
            ["path", "label"],
            [["a.jpg", "big dog, old"], ["b.jpg", ""], ["c.jpg", "x"]],
        ),
        ("# list\na.jpg,cat\nb.jpg,dog\n", ["path", "label"], [["a.jpg", "cat"], ["b.jpg", "dog"]]),
        ("cat,a.jpg\nsum,b.jpg\n", ["label", "path"], [["cat", "a.jpg"], ["sum", "b.jpg"]]),
        ("a1 cat\na2 cat\n", ["path", "label"], [["a1", "cat"], ["a2", "cat"]]),
        ('id label\na "big dog"\n', ["id", "label"], [["a", "big dog"]]),
        ("x 1.jpg\ny 2.jpg\n", ["path"], [["x 1.jpg"], ["y 2.jpg"]]),
        ("1\nBald Hat Old\n1.jpg -1  1 1\n", ["path", "Bald", "Hat", "Old"], [["1.jpg", "-1", "1", "1"]]),
        ('{"a": "cat", "b": 1}', ["path", "label"], [["a", "cat"], ["b", "1"]]),
        ('{"a.jpg": {"label": null}}', ["path", "label"], [["a.jpg", ""]]),
        ('{"cat": ["a.jpg"], "dog": ["b.jpg"]}', ["path", "label"], [["a.jpg", "cat"], ["b.jpg", "dog"]]),
        ('{"train": ["a.jpg"], "val": ["b.jpg"]}', ["path", "split"], [["a.jpg", "train"], ["b.jpg", "val"]]),
        ('{"labels": [["a.png", 6]]}', ["path", "label"], [["a.png", "6"]]),
        (",id,label\n0,a,x\n", ["column1", "id", "label"], [["0", "a", "x"]]),
        (
            'id\ttext\na\t"Hi" she said\nb\t5" nail\n',
            ["id", "text"],
            [["a", '"Hi" she said'], ["b", '5" nail']],
        ),
    ],
)
def test_lists_and_maps_without_a_whole_header_lose_no_row(read, text, names, rows):
    table = read(text)
    assert (table.names, rows_of(table)) == (names, rows)


def test_typed_values_are_spelt_as_in_csv(read):
    values = {"id": 123456789012.0, "a": True, "b": 0.5, "c": None, "d": datetime.datetime(2024, 3, 1)}
    spelt = [["123456789012", "true", "0.5", "", "2024-03-01"]]
    assert rows_of(read(as_xlsx(a=[list(values), list(values.values())]))) == spelt
    assert rows_of(read(as_parquet(pa.Table.from_pylist([values | {"c": float("nan")}])))) == spelt


def test_parquet_lists_and_structs_become_text(read):
    table = read(
        as_parquet(pa.Table.from_pylist([{"image": {"path": "a", "bytes": b"\xff"}, "tags": ["é"]}]))
    )
    assert (table.column("image.path")[0].as_py(), table.column("tags")[0].as_py()) == ("a", '["é"]')


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    table = read(as_xlsx(merge="B2:B3", a=[HEADER, ["a", "cat"], ["b"], ["c"]]))
    assert table.column("label").to_pylist() == ["cat", "cat", ""]


@pytest.mark.parametrize("place", ["Z1048576", "XFD1048576", "XFD2"])
def test_a_stray_cell_far_away_costs_nothing_and_moves_no_row(read, place):
    rows = [[], ["", *HEADER], [], ["", "a", "cat"], ["", "b"], ["", "c", "#N/A"]]
    table = read(as_xlsx(merge="C4:C5", cells={place: " "}, a=rows))
    assert (rows_of(table), table.lines.tolist()) == ([["a", "cat"], ["b", "cat"], ["c", "#N/A"]], [4, 5, 6])


def test_a_stray_cell_far_away_in_an_ods_file_costs_little(read):
    row = '<table:table-row table:number-rows-repeated="{}">{}</table:table-row>'.format
    gap = '<table:table-cell table:number-columns-repeated="16000"/>'
    stray = '<table:table-cell office:value-type="string"><text:p> </text:p></table:table-cell>'
    table = read(as_ods([HEADER, ["a", "cat"]], row(1_000_000, gap) + row(1, gap + stray)))
    assert rows_of(table) == [["a", "cat"]]
    with pytest.raises(PrepError, match="scattered"):
        read(as_ods([HEADER], row(1_000_000, gap + stray)))


def test_cells_scattered_over_a_sheet_are_refused(read):
    cells = {f"{get_column_letter(i)}{i}": 1 for i in range(1, 3000)}
    with pytest.raises(PrepError, match="scattered"):
        read(as_xlsx(cells=cells, a=[]))


def test_a_duration_out_of_range_is_named(read):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["image", "took"])
    book.active.append(["a", 1e10])
    book.active["B2"].number_format = "[h]:mm:ss"
    book.save(buffer)
    with pytest.raises(PrepError, match="out of range"):
        read(buffer.getvalue())


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("label,id\nint,s1\nsum,s2\nsum,s3\n", 3),
        ("label,id\nint,s1\nint,s2\nsum,s3\n", 3),
        ("label,id\nint,0\nint,1\nint,2\ncount,3\n", 4),
        ("label,id\nsum,7\nint,8\nsum,9\n", 3),
        ("id,label\nduke,1\nearl,0\ncount,1\n", 3),
        ("id,label\nduke,1\nearl,0\nking,0\ncount,1\n", 4),
        ("id,label\nduke,a\nearl,b\ncount,\n", 3),
        ("id,label\nmy first shot,a\nsecond,b\nmy last shot,\n", 3),
        ("caption,file\n# one,a.jpg\ntwo,b.jpg\n", 2),
        ("id,label\nduke,a\nearl,b\nTotal,2\n", 2),
        ("id,cat,dog\na,1,0\nb,1,1\nc,0,1\nSum,2,2\n", 3),
        ("file,label\na.jpg,1\nb.jpg,0\ntotal,1\n", 2),
        ("id,label\na,x\nb,y\n(2 rows)\n", 2),
    ],
)
def test_only_a_row_unlike_the_others_is_a_total_or_a_note(read, text, count):
    assert len(read(text)) == count


@pytest.mark.parametrize(("cell", "shown"), [("#N/A", "#N/A"), ("=A2", "#UNCALCULATED!")])
@pytest.mark.parametrize("written", [bytes, with_prefixes])
def test_a_failed_formula_is_not_a_blank_label(read, cell, shown, written):
    table = read(written(as_xlsx(notes=[["Hello"]], a=[HEADER, ["a", "cat"], ["b", cell]])))
    with pytest.raises(PrepError, match=f"row 3 has the spreadsheet error {shown}"):
        read_labels(table, ["label"])


def test_short_lines_and_unnamed_columns_are_read_with_a_warning(read, caplog):
    assert rows_of(read("image,label\na\nb,x,,\n")) == [["a", ""], ["b", "x"]]
    assert "line 2 has fewer cells" in caplog.text
    assert read("image,label,\na,dog, big\n").names == ["image", "label", "column3"]
    assert "has no name" in caplog.text


REFUSED = {
    "line 3 opens a quote": 'image,label\na,x\nb,"y\nc,z\n',
    "line 2 opens a quote": 'image,label\na,"x\nb,"y\n',
    "line 4 opens a quote": 'image,label\nz.jpg,x\n\na.jpg,"x\nb.jpg,5"\n',
    "line 5 opens a quote": 'image,label\na,x\nb,x\nc,x\nd,"y',
    "line 3 has 3 cells": "image,label\na,x\nb,dog, big\n",
    "line 2002 has 1,001 cells": "image,label\n" + "a,x\n" * 2000 + "," * 1000,
    "line 3 repeats the header": "image,label\na,x\nlabel,image\ny,b\n",
    "two different columns called 'label'": "image,label,label\na,x,y\n",
    "line 2 cannot be read as text.*--encoding": "image,label\na,кошка\n".encode("cp1251"),
    "line 3 cannot be read as text": "image,label\na,é\n".encode() + "b,é\n".encode("cp1252"),
    "header of .* cannot be read": "image,café\na,b\n".encode("mac_roman"),
    "--encoding utf-16": as_csv().encode("utf-16-be"),
    "line 5 cannot be read as text": as_csv().encode("utf-16")[:-1],
    "damaged gzip": gzip.compress(as_csv().encode())[:-9],
    "damaged Parquet": SAVED["parquet"][:-9],
    "cannot be read as a workbook": SAVED["xlsx"][:-90],
    "several sheets .*'train', 'test'": as_xlsx(train=[HEADER, *ROWS], test=[HEADER, *ROWS]),
    "binary data": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
    "is HTML or XML": "<html><table><tr><td>a.jpg</td></tr></table></html>",
    "is empty": " \n,\n",
    "has no rows": "image,label\n",
    "line 2 is not valid JSON": '{"image": "a"}\n{"image": "b",}\n',
    "gives 'a.jpg' two values": '{"a.jpg": "cat", "a.jpg": "dog"}',
    "record 2 is '3', not an object": '[{"image": "a"}, 3]',
    "half a character": '[{"image": "\\ud83d"}]',
    "yet another new field": json.dumps([{f"{i}.jpg": 1} for i in range(5000)]),
    "several lists of rows": json.dumps({"train": RECORDS, "test": RECORDS}),
    "panoptic": json.dumps({"images": [], "annotations": [{"image_id": 1, "segments_info": []}]}),
    "not a whole COCO file": json.dumps({"images": [{"id": 1}], "annotations": []}),
    "gives the id 1 to both": json.dumps(
        {"images": [{"id": 1, "file_name": n} for n in "ab"], "annotations": []}
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_cannot_be_read_for_sure_is_refused_with_its_cause(read, cause):
    with pytest.raises(PrepError, match=cause):
        read(REFUSED[cause])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(PrepError, match=r"gone\.csv cannot be read"):
        read_table(tmp_path / "gone.csv")


def test_the_size_limit_counts_unpacked_bytes(read, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BYTES", 1000)
    with pytest.raises(PrepError, match="the limit"):
        read(gzip.compress(b"a,b\n" * 1000))


def test_a_quoted_cell_may_mention_a_file_and_go_on_below(read):
    assert rows_of(read('image,note\na.jpg,"as b.jpg\nbut darker"\n')) == [["a.jpg", "as b.jpg\nbut darker"]]
