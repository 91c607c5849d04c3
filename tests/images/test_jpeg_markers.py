"""Finding a JPEG's segments."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.images.decode.jpeg_markers import _NEAR, _STRETCH, _next_marker, picture_bytes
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


@pytest.mark.parametrize(
    "trailer", [b"", bytes(3), bytes(14), bytes(15), bytes(5000), b"\xff\xd9" + bytes(99)]
)
def test_a_pictures_size_leaves_out_whatever_trails_it(trailer):
    data = encoded(texture(0))
    assert picture_bytes(data + trailer) == picture_bytes(data) > len(data) - 30
