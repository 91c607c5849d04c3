"""A small clinic, and a search through every byte of a folder."""

import pyarrow.parquet as pq

import prep
from tests.helpers import put, put_pictures, rows


def run(source, **options):
    """In the current folder. Comparing pixels is left to the tests that are about it."""
    return prep.run(source, "out", work="work", workers=1, **{"tie": "exact", "drop": "exact", **options})


def resize(source, **options):
    return prep.resize(source, "work", workers=1, **options)


def visits(folder, numbers, table, header="file,label,patient_id,age"):
    """Two scans a patient. Every name is long enough not to turn up by chance."""
    put_pictures(folder, [f"scan-{i:03}.jpg" for i in numbers], numbers[0])
    lines = (f"scan-{i:03}.jpg,{'ab'[i // 2 % 2]},Patient{i // 2:03},{i // 2}" for i in numbers)
    return put(table, "\n".join([header, *lines]))


def places():
    return {path: row["split"] for path, row in rows("work").items() if row["status"] == "kept"}


def holders(secrets, *folders):
    """The files that have any of these bytes or texts in them, with Parquet's decompressed."""
    secrets = [one.lower().encode() if isinstance(one, str) else one for one in secrets]
    found = []
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += repr(pq.read_table(path).to_pydict()).encode()
        if any(secret in content or secret in content.lower() for secret in secrets):
            found.append(str(path))
    return found
