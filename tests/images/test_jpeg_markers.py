"""Finding a JPEG's segments."""

import re

from hypothesis import given
from hypothesis import strategies as st

from prep.images.decode.jpeg_markers import _NEAR, _STRETCH, _next_marker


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
