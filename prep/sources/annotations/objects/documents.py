"""JSON read straight into typed records, which is several times as fast as `json` and checks each value."""

import re
from typing import TypeVar

import msgspec

from prep.errors import PrepError

_T = TypeVar("_T")

_NOT_A_NUMBER = re.compile(rb"(?<=[:,\[])(\s*+)(?:NaN|-?Infinity)(?=\s*[,\]}])")


def parse(name: str, data: bytes, kind: type[_T]) -> _T:
    """A number may be in quotes. NaN, which Python writes and JSON lacks, is null."""
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise PrepError(f"{name} is malformed ({error}); mend it, or leave the file out.") from None
    except (msgspec.DecodeError, RecursionError) as error:
        mended, count = _NOT_A_NUMBER.subn(rb"\1null", data)
        if count:
            return parse(name, mended, kind)
        at = re.search(r"\(byte (\d+)\)", str(error))
        line = data.count(b"\n", 0, int(at[1]) if at else len(data)) + 1
        raise PrepError(
            f"{name} line {line} is not valid JSON ({error}); mend it, or get it again."
        ) from None
