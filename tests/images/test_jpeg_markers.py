"""Finding a JPEG's segments."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.images.decode.jpeg_markers import _NEAR, _STRETCH, _next_marker, picture_bytes, segments
from tests.helpers import encoded, texture


@given(
    st.sampled_from([0, _NEAR, _STRETCH, 2 * _STRETCH]),
    st.integers(0, 12),
    st.lists(st.sampled_from(b"\xff\xff\xff\x00\xbf\xc0\xcf\xd0\xd7\xd8\xd9\xfe"), max_size=16).map(bytes),
    st.integers(0, 3),
)
def test_the_next_marker_is_found_on_either_side_of_every_boundary(boundary, before, tail, position):
    data = bytes(max(0, boundary - before)) + tail
    found = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]").search(data, position)
    assert _next_marker(data, position) == (found and found.start())


@given(st.lists(st.sampled_from(b"\xff\xff\xff\0\0\1\2\3\xc0\xd0\xd8\xd9\xe1"), max_size=40).map(bytes))
def test_segments_are_whole_and_none_is_passed_over(tail):
    data, position = b"\xff\xd8" + tail, 2
    for marker, start, end in segments(data):
        assert start == _next_marker(data, position)
        length = 0 if marker == 0xD9 else max(2, int.from_bytes(data[start + 2 : start + 4]))
        assert (marker, end) == (data[start + 1], start + 2 + length)
        assert end <= len(data)
        position = None if marker == 0xD9 else end
    if position is not None and (start := _next_marker(data, position)) is not None:
        assert data[start + 1] != 0xD9
        assert start + 2 + max(2, int.from_bytes(data[start + 2 : start + 4])) > len(data)


@pytest.mark.parametrize(
    "trailer", [b"", bytes(3), bytes(14), bytes(15), bytes(5000), b"\xff\xd9" + bytes(99)]
)
def test_a_pictures_size_leaves_out_whatever_trails_it(trailer):
    data = encoded(texture(0))
    assert picture_bytes(data + trailer) == picture_bytes(data) > len(data) - 30
