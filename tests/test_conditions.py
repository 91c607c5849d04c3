"""`COLUMN OP VALUE`, as `--where`, `--put` and `prep erase` read it."""

import pyarrow as pa
import pytest

from prep.conditions import as_text, columns_for, meeting, read_condition
from prep.errors import UsageError

TABLE = pa.table(
    {
        "path": ["a/1.jpg", "a/2 [x].jpg", "B/3.png", "patient-gh/4.jpg"],
        "source_path": [None, None, None, "Smith/4.jpg"],
        "labels": [["cat"], ["cat", "dog"], ["Cat"], None],
        "original_width": [100, 200, 300, None],
        "original_height": [100, 100, 600, None],
        "column:age": ["9", "10,5", "NA", ""],
        "column:Site Name": ["far", " Far ", "near|Zu\u0308rich", ""],
        "column:day": ["2020-03-01", "2020-03-01T23:10:00Z", "20210102", "unknown"],
        "column:id": ["1234567890123456789", "1234567890123456788", "007", "7.0"],
        "column:height": ["170", "180", "", "1,234"],
        "group:patient": ["p1", "p1", "p2", None],
    }
)


def rows(*texts):
    conditions = list(map(read_condition, texts))
    needed = TABLE.select(columns_for(conditions, TABLE.column_names))
    assert (meeting(needed, conditions) == meeting(TABLE, conditions)).all()
    return "".join(map(str, meeting(needed, conditions).nonzero()[0]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *[("age>=9", "01"), ("age > 9", "1"), ("age=>10", "1"), ("age<100", "01"), ("age=9.0", "0")],
        *[("age!=9", "1"), ("age=NA", "2"), ("age=", "3"), ("age!=", "012"), ("age~*", "012")],
        *[("site name=FAR", "01"), ("Site Name!=far", "2"), ("Site Name='Zürich'", "2")],
        *[("Site Name=far|near", "012"), ("Site Name~z?rich", "2"), ("patient=p1", "01")],
        *[("day<=2020-03-01", "01"), ("day>2020-03-01", "2"), ("day=2020-03", "01"), ("day!=2020-03", "2")],
        *[("day>2020-03-01 12:00", "12"), ("id=1234567890123456789", "0"), ("id=7", "23")],
        *[("label=cat", "01"), ("label!=dog", "02"), ("label=", "3"), ("label~[cC]at", "012")],
        *[("path~a/*", "01"), ("path~*[x].jpg", ""), ("path~a/2 [x].jpg", "1"), ("path~**/[!12].*", "23")],
        *[("path~Smith/*", "3"), ("path!=Smith/4.jpg", "012"), ("path=b/3.png", "")],
        *[("width>=200", "12"), ("aspect<1", "2"), ("aspect=1", "0"), ("height=170", "0")],
        ("image:height=100", "01"),
    ],
)
def test_the_rows_that_meet_a_condition(text, expected):
    assert rows(text) == expected


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("age", "COLUMN OP VALUE"),
        ("agee=3", "choose from patient, age, Site Name, day, id, height, path, label, width, image:height"),
        ("day>03/01/2020", "2024-03-31"),
        ("Site Name>3", "holds 'far'"),
        ("height>100", "holds '1,234'"),
        ("path~[z-a]", "no glob"),
    ],
)
def test_what_cannot_be_judged_is_an_error(text, said):
    with pytest.raises(UsageError, match=said):
        rows(text)


def test_another_condition_can_set_aside_the_cells_that_cannot_be_compared():
    assert rows("height>175", "height!=1,234") == "1"


def test_showing_no_class_is_no_blank():
    table = pa.table({"labels": [["cat"], [], None]})
    assert meeting(table, [read_condition("label!=cat")]).tolist() == [False, True, False]


def test_any_column_as_text():
    assert as_text(TABLE, "label").to_pylist() == ["cat", "cat|dog", "Cat", None]
    assert as_text(TABLE, "aspect").to_pylist() == ["1", "2", "0.5", None]
    assert as_text(TABLE, "AGE").to_pylist() == ["9", "10,5", "NA", None]
