import io
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import prep
from prep.images import PixelSettings, Undecodable, prepare
from prep.images.decode.video import Player
from prep.sources.containers import stack
from prep.sources.containers.video import Videos
from tests.containers.support import moving, pixels, reasons, resized, straddlers, video
from tests.helpers import put, rows

FRAMES = moving(0, 60)
QUIET = "log-level=none:pools=none:frame-threads=1"
CODINGS = {
    "h264": ("mp4", "libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}),
    "one key frame": ("matroska", "libx264", {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}),
    "open groups": ("mp4", "libx264", {"x264-params": "keyint=10:open-gop=1:bframes=3:b-adapt=0"}),
    "intra refresh": ("matroska", "libx264", {"x264-params": "keyint=8:intra-refresh=1:bframes=0:ref=1"}),
    "h264 in AVI": ("avi", "libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0"}),
    "transport stream": ("mpegts", "libx264", {"x264-params": "keyint=12:bframes=2:b-adapt=0"}),
    "hevc": ("mp4", "libx265", {"preset": "ultrafast", "x265-params": f"keyint=10:{QUIET}"}),
    "mpeg4": ("avi", "mpeg4", {"g": "12"}),
    "mpeg4 with B frames": ("avi", "mpeg4", {"g": "12", "bf": "2"}),
    "mpeg2": ("mpeg", "mpeg2video", {"g": "9", "bf": "2"}),
    "vp9": ("webm", "libvpx-vp9", {"g": "12", "cpu-used": "8"}),
    "wmv": ("asf", "wmv2", {"g": "12"}),
    "flash": ("flv", "flv", {"g": "12"}),
    "mjpeg": ("avi", "mjpeg", {}),
}


def all_frames(data):
    with av.open(io.BytesIO(data)) as media:
        return [frame.to_ndarray(format="rgb24") for frame in media.decode(video=0)]


def taken(data, fps):
    """The frames by number, with None for those that are rejected."""
    reel, found = Videos().reel(io.BytesIO(data)), {}
    for number, address in Videos().survey(io.BytesIO(data), fps).pictures.items():
        try:
            found[number] = next(reel(address)([], 10**6).read(1))[..., :3]
        except Undecodable:
            found[number] = None
    return found


def first_frame(data):
    picture = Videos().reel(io.BytesIO(data))("0")
    stored = prepare(picture, PixelSettings(size=0, encode="png", ignore_exif=True)).image
    return np.asarray(Image.open(io.BytesIO(stored))).astype(int)


@pytest.mark.parametrize("coding", CODINGS)
def test_the_frames_are_those_that_decoding_all_would_give(coding):
    format, codec, options = CODINGS[coding]
    data = video(FRAMES, format, codec, rate=25, **options)
    expected = all_frames(data)
    for step in (1, 2, 5, 7, 11, 19, 25, 59):
        found = taken(data, 25 / step)
        assert list(found) == list(range(0, 60, step))
        assert [n for n, frame in found.items() if not np.array_equal(frame, expected[n])] == [], step


def test_frames_that_no_wanted_one_needs_are_not_decoded(monkeypatch):
    fed, decode = [], Player._decode
    monkeypatch.setattr(Player, "_decode", lambda self, *args: fed.append(args) or decode(self, *args))
    assert list(taken(video(FRAMES, g="5", bf="0"), 0.5)) == [0, 20, 40]
    assert len(fed) == 3


def test_any_frame_can_be_asked_for_at_any_time():
    data = video(FRAMES, g="12")
    addresses, reel = Videos().survey(io.BytesIO(data), 10).pictures, Videos().reel(io.BytesIO(data))
    expected = all_frames(data)
    for number in (40, 40, 3, 59, 0):
        assert np.array_equal(next(reel(addresses[number])([], 10**6).read(1))[..., :3], expected[number])


def test_frames_are_chosen_by_their_time_and_none_twice():
    times = [500, 600, 700, 1499, 1500, 1900, 6000, 6100, 6500]
    survey = Videos().survey(io.BytesIO(video(FRAMES[:9], "matroska", times=times)), 1.001)
    assert list(survey.pictures) == [0, 3, 6, 8]
    assert survey.columns == {"seconds": ["0.000", "0.999", "5.500", "6.000"]}
    rounded = video(FRAMES, "matroska", rate=30)
    assert [len(taken(rounded, fps)) for fps in (30, 100, 3)] == [60, 60, 6]


def test_recordings_that_were_joined_give_the_frames_of_both():
    parts = [video(moving(seed, 30), "mpegts") for seed in (1, 2)]
    expected = [frame for part in parts for frame in all_frames(part)]
    found = taken(b"".join(parts), 1)
    assert len(found) == 6
    assert all(np.array_equal(frame, expected[number]) for number, frame in found.items())


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_upright(degrees, mirrored):
    plain = Image.fromarray(all_frames(video(FRAMES[:2]))[0]).rotate(degrees, expand=True)
    data = video(FRAMES[:2], adjust=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))
    assert np.array_equal(first_frame(data), ImageOps.mirror(plain) if mirrored else plain)


def test_pixels_are_made_square():
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)

    assert first_frame(video(FRAMES[:2], adjust=widen)).shape == (48, 96, 3)


def coded_as(yuv, **tags):
    """A flat video of exactly these samples."""
    planes = np.concatenate(
        [np.full(count, value, np.uint8) for value, count in zip(yuv, (256, 64, 64), strict=True)]
    )
    with av.open(buffer := io.BytesIO(), "w", "mp4") as media:
        stream = media.add_stream("libx264", 1, {"qp": "0", **tags}, width=16, height=16)
        media.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(planes.reshape(24, 16), "yuv420p")), *stream.encode()]
        )
    return first_frame(buffer.getvalue())[8, 8]


def test_colours_follow_the_files_matrix_and_curve():
    assert np.abs(coded_as((63, 102, 240), colorspace="bt709") - (255, 0, 0)).max() <= 3
    assert np.abs(coded_as((81, 90, 240), colorspace="smpte170m") - (255, 0, 0)).max() <= 3
    wide = {"colorspace": "bt2020nc", "color_primaries": "bt2020"}
    # Paper white is at 58% of PQ's range.
    assert coded_as((143, 128, 128), color_trc="smpte2084", **wide).min() > 200


def test_a_video_is_a_group_and_its_frames_inherit_its_label_and_caption(tmp_path, src, work):
    for number in range(8):
        scenes = [frame for seed in range(3) for frame in moving(3 * number + seed, 10)]
        put(src / f"{'ab'[number % 2]}/{number}.mp4", video(scenes, preset="ultrafast"))
        put(src / f"{'ab'[number % 2]}/{number}.txt", f"clip {number}")
    summary = prep.run(src, tmp_path / "out", work=work, workers=1, tie="exact", keep_cols="seconds")
    listed = rows(work)
    assert [path for path in listed if "3.mp4" in path] == [f"b/3.mp4#0000{n}0" for n in range(3)]
    assert (summary.resize.kept, summary.resize.captioned, summary.resize.classes) == (24, 24, ["a", "b"])
    assert len({row["group"] for row in listed.values()}) == 8
    assert not straddlers(listed, lambda row: row["path"].partition("#")[0])

    prep.run(src, tmp_path / "out", work=work, workers=1, fps=2)
    assert len(later := rows(work)) == 48
    assert all(
        (later[path]["key"], later[path]["split"]) == (row["key"], row["split"])
        for path, row in listed.items()
    )


def test_one_video_cannot_be_split_unless_the_user_says_so(tmp_path, src):
    put(src / "a.mp4", video([frame for seed in range(12) for frame in moving(seed, 1)], rate=1))
    with pytest.raises(prep.PrepError, match=r"By video, .* only 1 group.*--group-by none"):
        prep.run(src / "a.mp4", tmp_path / "out", workers=1)
    assert len(prep.run(src / "a.mp4", tmp_path / "out", workers=1, group_by="none").split.splits) == 3


def test_fps_without_a_video_stops(src, work):
    put(src / "a.png", Image.fromarray(FRAMES[0]))
    with pytest.raises(prep.PrepError, match="--fps none"):
        resized(src, work, fps=2)


def test_damaged_videos_are_named_rejects(src, work):
    whole = {
        "last.mp4": video(FRAMES),
        "first.mov": video(FRAMES, "mov", muxing={"movflags": "frag_keyframe+empty_moov"}),
        "a.mkv": video(FRAMES, "matroska"),
        "a.avi": video(FRAMES, "avi", "mpeg4"),
    }
    for name, data in whole.items():
        put(src / name, data[: len(data) * 4 // 5])
    put(src / "good.mp4", whole["last.mp4"])
    put(src / "empty.mp4", b"")
    put(src / "list.mp4", "ffconcat version 1.0\nfile good.mp4\n")
    found = reasons(resized(src, work)[1])
    assert sorted(found) == sorted([*whole, "empty.mp4", "list.mp4"])
    assert all("truncated" in found[name] for name in whole)
    assert len(pixels(work)) == 6


def test_damage_costs_the_frames_up_to_the_next_key_frame_and_counts_as_one_file(src, work):
    data = bytearray(video(moving(0, 60, 128, 96), g="20", bf="0", sc_threshold="0"))
    expected = all_frames(data)
    with av.open(io.BytesIO(data)) as media:
        packet = list(media.demux())[20]
    data[packet.pos + packet.size // 2 : packet.pos + packet.size] = bytes(packet.size - packet.size // 2)
    put(src / "a.mp4", bytes(data))
    listed = resized(src, work, fps=10, max_rejects=1)[1]
    assert list(reasons(listed)) == [f"a.mp4#{number:06}" for number in range(20, 40)]
    assert all(np.array_equal(frame, expected[int(path[-2:])]) for path, frame in pixels(work).items())


def test_limits_are_met_before_any_decoding(monkeypatch):
    monkeypatch.setattr(Player, "_decode", None)
    monkeypatch.setattr(stack, "MOST_PICTURES", 10)
    for format in ("mp4", "matroska"):
        data = video(FRAMES, format)
        with pytest.raises(Undecodable, match=r"12 frames at this --fps, and one file may give 10"):
            Videos().survey(io.BytesIO(data), 2)
    with pytest.raises(Undecodable, match="--max-pixels 1000"):
        prepare(Videos().reel(io.BytesIO(data))("0"), PixelSettings(max_pixels=1000))
