"""Made-up videos, scans, stacks and Parquet shards, and the pixels that a run stored."""

import io
import json
from fractions import Fraction

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydicom
import tifffile
from PIL import Image

import prep
from prep.workspace import Workspace
from prep.workspace.parts import part_path
from tests.helpers import encoded, rows, texture


def moving(seed, count, width=64, height=48):
    """Frames of a picture that slides by, so that each is predicted from others and equals none."""
    wide = np.asarray(texture(seed, width + 2 * count, height))
    return [np.ascontiguousarray(wide[:, 2 * at : 2 * at + width]) for at in range(count)]


def video(frames, format="mp4", codec="libx264", *, rate=10, times=None, adjust=None, muxing=None, **options):
    """`times` are in milliseconds."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format, container_options=muxing) as media:
        stream = media.add_stream(codec, rate, options)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.thread_count = 1
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if adjust:
            adjust(stream)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = times[number] if times else number
            media.mux(stream.encode(frame))
        media.mux(stream.encode())
    return buffer.getvalue()


def grey(seed, top=4095, kind=np.uint16):
    return (np.asarray(texture(seed).convert("L")) / 255 * top).astype(kind)


def scan(pixels, model="MONOCHROME2", bits=None, syntax=None, **elements):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    header.set_pixel_data(pixels, model, bits or 8 * pixels.itemsize, generate_instance_uid=False)
    header.update(elements)
    if syntax:
        header.compress(syntax, generate_instance_uid=False)
    header.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def item(**elements):
    (found := pydicom.Dataset()).update(elements)
    return [found]


def stack(pages, **options):
    with tifffile.TiffWriter(buffer := io.BytesIO(), **options.pop("file", {})) as writer:
        for page in pages:
            writer.write(page, metadata=None, **options)
    return buffer.getvalue()


def shard(pictures, features=None, rows_in_a_group=3, column="image", **columns):
    """As the Hugging Face Hub serves it."""
    cells = [
        {"bytes": encoded(one, "PNG") if isinstance(one, Image.Image) else one, "path": None}
        for one in pictures
    ]
    table = pa.table({column: cells, **columns})
    if features is not None:
        info = {"info": {"features": {column: {"_type": "Image"}, **features}}}
        table = table.replace_schema_metadata({"huggingface": json.dumps(info)})
    pq.write_table(table, buffer := io.BytesIO(), row_group_size=rows_in_a_group)
    return buffer.getvalue()


def resized(source, work, **options):
    """The summary and rows of a resize that changes no pixel."""
    summary = prep.resize(source, work, **{"workers": 1, "size": 0, "encode": "png"} | options)
    return summary, rows(work)


def pixels(work, prefix=""):
    """The stored images by path, or with the prefix `mask_` the masks."""
    workspace = Workspace.open(work)
    found = {}
    for row in workspace.table(workspace.resized()).to_pylist():
        if row["status"] == "kept":
            start = row[f"{prefix}offset"]
            data = part_path(workspace.root, row["part"]).read_bytes()[start : start + row[f"{prefix}length"]]
            found[row["path"]] = np.asarray(Image.open(io.BytesIO(data))).astype(int)
    return found


def reasons(listed, status="rejected"):
    return {path: row["reason"] for path, row in listed.items() if row["status"] == status}


def straddlers(listed, group):
    """The groups that are in more than one split."""
    places = {(group(row), row["split"]) for row in listed.values() if row["split"]}
    names = [name for name, _ in places]
    return {name for name in names if names.count(name) > 1}
