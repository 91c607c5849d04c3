"""The workspace knows a DICOM patient only by a digest, and users know the id."""

import hashlib

PATIENT = "patient"
"""The name of these groups."""


def group_of(text: str, keyword: str = "PatientID") -> str:
    return hashlib.sha256(f"{keyword} {text}".casefold().encode(errors="replace")).hexdigest()[:24]
