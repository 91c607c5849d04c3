"""DICOM files. A patient is a group, and is known to the workspace only by a digest."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from prep.images.decode.strict import decoding
from prep.patients import PATIENT, group_of
from prep.sources.containers.container import Reel
from prep.sources.containers.stack import Stack, Survey, check_count

_NOT_SCANS = {"SEG": "a DICOM segmentation", "RTDOSE": "a DICOM map of doses"}
_IDS = ("PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID")
"""The first that a file has is its group."""


class Dicom(Stack):
    name = "DICOM"
    suffixes = (".dcm", ".dicom")
    extra, libraries = "dicom", ("pydicom",)
    decodes = True
    group = PATIENT
    most_lots = 16  # each parses the header, which may describe every frame

    def recognises(self, path: str, head: bytes) -> bool:
        return head[128:132] == b"DICM" and path.rpartition("/")[2].upper() != "DICOMDIR"

    def survey(self, file: IO[bytes], fps: float) -> Survey:
        from prep.images.decode.dicom import Scan

        scan = Scan(file, ["Modality", *_IDS])
        with decoding(self.name):
            ids = {keyword: _text(scan.header.get(keyword)) for keyword in _IDS}
            modality = _text(scan.header.get("Modality"))
        group = next((group_of(text, keyword) for keyword, text in ids.items() if text), None)
        private = [ids["PatientID"], *_spellings(ids["PatientName"])]
        if not scan.frames or modality in _NOT_SCANS:
            return Survey(
                private=private, left_out=_NOT_SCANS.get(modality, "a DICOM file without a picture")
            )
        if scan.frames == 1:
            return Survey(group=group, private=private)
        check_count(scan.frames, "frames")
        scan.check_whole()
        return Survey({frame: str(frame) for frame in range(scan.frames)}, group=group, private=private)

    def reel(self, file: IO[bytes]) -> Reel:
        from prep.images.decode.dicom import Scan

        scan = Scan(file)
        if scan.frames == 1:
            scan.check_whole()
        return lambda address: partial(scan.open, int(address or 0))


def _spellings(name: str) -> Iterator[str]:
    """The family name, and the name in either order, in each script: `=` parts those, and `^` the names."""
    for script in name.split("="):
        parts = script.split("^")[:2] if "^" in script else re.split(r"[\s,]+", script)
        yield script.partition("^")[0]
        yield from (" ".join(parts[at:] + parts[:at]) for at in (0, 1, -1))


def _text(value: Any) -> str:
    return str(value or "").strip(" ^\0")
