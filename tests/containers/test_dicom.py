import io
import json
from pathlib import Path

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_windowing, convert_color_space

import prep
from prep.images import PixelSettings, Undecodable, prepare
from prep.sources.containers.dicom import Dicom
from tests.containers.support import grey, item, pixels, reasons, resized, scan, straddlers
from tests.helpers import put, rows, tar_samples, texture

REAL = Path(pydicom.__file__).parent / "data/test_files"
COLOUR = np.asarray(texture(0))


def shown(data, frame=0, **settings):
    picture = Dicom().reel(io.BytesIO(data))(str(frame))
    stored = prepare(picture, PixelSettings(size=0, encode="png", **settings)).image
    return np.asarray(Image.open(io.BytesIO(stored))).astype(int)


def tones(values, low, high):
    return np.clip((values.astype(float) - low) / (high - low), 0, 1) * 255


@given(
    st.sampled_from(["MONOCHROME1", "MONOCHROME2"]),
    st.sampled_from([(np.uint16, 12), (np.int16, 13), (np.uint16, 16), (np.uint8, 8)]),
    st.sampled_from([(1, 0), (1, -1024), (2.5, 3.25)]),
    st.sampled_from(["LINEAR", "LINEAR_EXACT", "SIGMOID"]),
    st.integers(-500, 3000),
    st.integers(2, 4000),
)
def test_rescale_and_window_agree_with_pydicom(model, kind, rescale, function, centre, width):
    samples = grey(1, min(4095, 2 ** kind[1] - 1), kind[0])
    steps = {"RescaleSlope": rescale[0], "RescaleIntercept": rescale[1], "VOILUTFunction": function}
    data = scan(samples, model, kind[1], WindowCenter=[centre, 0], WindowWidth=[width, 1], **steps)
    header = pydicom.dcmread(io.BytesIO(data))
    ends = apply_windowing(np.array([-1e6, 1e6]), header) if function != "SIGMOID" else None
    if ends is None:
        ends = apply_windowing(np.array([centre - 50.0 * width, centre + 50.0 * width]), header)
    with np.errstate(over="ignore"):
        expected = tones(apply_windowing(apply_modality_lut(samples, header), header), *ends)
    assert (
        np.abs(shown(data)[..., 0] - (255 - expected if model == "MONOCHROME1" else expected)).max() <= 0.51
    )


def test_the_users_window_is_in_real_units_and_overrules_the_files():
    data = scan(grey(1), RescaleSlope=1, RescaleIntercept=-1024, WindowCenter=40, WindowWidth=80)
    assert np.abs(shown(data, window=(-1000, 2000))[..., 0] - tones(grey(1), 24, 3024)).max() <= 0.51


def test_tables_give_the_tones():
    falling = item(LUTDescriptor=[4000, 50, 16], LUTData=np.linspace(4095, 0, 4000).astype("<u2").tobytes())
    falling[0]["LUTData"].VR, falling[0]["LUTDescriptor"].VR = "OW", "US"
    for keyword in ("VOILUTSequence", "ModalityLUTSequence"):
        assert np.abs(shown(scan(grey(1), **{keyword: falling}))[..., 0] - tones(grey(1), 4049, 50)).max() < 1


@pytest.mark.parametrize("syntax", [None, uid.RLELossless, uid.JPEG2000Lossless])
def test_each_frame_has_its_own_steps_in_any_order(syntax):
    frames = np.stack([grey(seed) for seed in range(3)])
    own = [item(FrameVOILUTSequence=item(WindowCenter=1000 * n, WindowWidth=2001))[0] for n in range(3)]
    shared = item(PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1000))
    data = scan(
        frames, syntax=syntax, PerFrameFunctionalGroupsSequence=own, SharedFunctionalGroupsSequence=shared
    )
    reel = Dicom().reel(io.BytesIO(data))
    for n in (0, 1, 2, 1, 2, 0):
        found = next(reel(str(n))([], 10**6).shown.read(1))[..., 0]
        assert np.abs(found - tones(frames[n], 1000 * n - 0.5, 1000 * n + 1999.5)).max() <= 0.51


def test_colour_comes_out_as_rgb():
    assert np.array_equal(shown(scan(COLOUR, "RGB")), COLOUR)
    assert np.array_equal(shown(scan(COLOUR.astype(np.uint16) * 257, "RGB")), COLOUR)
    assert np.abs(shown(scan(convert_color_space(COLOUR, "RGB", "YBR_FULL"), "YBR_FULL")) - COLOUR).max() <= 2
    palette = pydicom.dcmread(REAL / "examples_palette.dcm")
    expected = apply_color_lut(palette.pixel_array, palette) >> 8
    assert np.array_equal(shown((REAL / "examples_palette.dcm").read_bytes()), expected)


@pytest.mark.filterwarnings("ignore")
def test_real_files_in_every_syntax_give_pydicoms_pixels():
    same = [shown(path.read_bytes()) for path in REAL.glob("MR_small*.dcm")]
    assert len(same) >= 8
    assert all(np.array_equal(one, same[0]) for one in same)
    for path in [*REAL.glob("SC_*.dcm"), REAL / "ExplVR_BigEnd.dcm", REAL / "image_dfl.dcm"]:
        header = pydicom.dcmread(path)
        expected = header.pixel_array.reshape(-1, header.Rows, header.Columns, header.SamplesPerPixel)
        found = shown(path.read_bytes(), len(expected) - 1)
        assert np.abs(found - tones(expected[-1], 0, 2**header.BitsStored - 1)).max() <= 0.51, path.name


def test_scans_without_a_window_share_one_unless_it_would_hide_them(src, work):
    for name, top in {"bright": 4000, "dim": 2000, "other scale": 100}.items():
        put(src / f"{name}.dcm", scan(grey(1, top)))
    summary, listed = resized(src, work)
    found = {path: image.max() for path, image in pixels(work).items()}
    assert summary.window == (0, 4095)
    assert found["bright.dcm"] == pytest.approx(2 * found["dim.dcm"], abs=2)
    assert found["other scale.dcm"] == 255
    assert [path for path, row in listed.items() if row["reason"]] == ["other scale.dcm"]


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
@pytest.mark.parametrize("frames", [1, 3])
def test_no_cut_file_gives_a_picture(syntax, frames):
    data = scan(np.stack([grey(seed)[:8, :8] for seed in range(frames)]).squeeze(), syntax=syntax)
    for length in range(0, len(data), 7):
        with pytest.raises(Undecodable):
            Dicom().survey(io.BytesIO(data[:length]), 1) and shown(data[:length])


def test_files_are_found_by_content_and_those_without_a_scan_are_set_aside(src, work):
    data = scan(grey(1))
    bare = pydicom.dcmread(io.BytesIO(data))
    bare.preamble, bare.file_meta = None, pydicom.FileMetaDataset()
    put(src / "IM0001", data)
    put(src / "1.2.840.77", b"II*\0" + data[4:])
    bare.save_as(src / "bare.DCM")
    put(src / "DICOMDIR", (REAL / "dicomdirtests/DICOMDIR").read_bytes())
    put(src / "plan.dcm", (REAL / "rtplan.dcm").read_bytes())
    put(src / "outline.dcm", scan(grey(2), Modality="SEG"))
    put(src / "text.dcm", "not a scan" * 20)
    put(src / "endless.dcm", scan(grey(3), NumberOfFrames=2**31 - 1))
    put(src / "named.dcm", scan(grey(4), BurnedInAnnotation="YES"))
    summary, listed = resized(src, work)
    assert sorted(pixels(work)) == ["1.2.840.77", "IM0001", "bare.DCM", "named.dcm"]
    assert sorted(reasons(listed, "filtered")) == ["outline.dcm", "plan.dcm"]
    assert sorted(reasons(listed)) == ["endless.dcm", "text.dcm"]
    assert "may give 100,000" in listed["endless.dcm"]["reason"]
    assert "may identify the patient" in listed["named.dcm"]["reason"]
    assert summary.skipped == {"other": 1}


def put_patients(src, path, patients=range(8)):
    for patient in patients:
        for shot in range(3):
            who = {"PatientID": f"MRN-77{patient}", "PatientName": f"Doe{'abcdefghij'[patient]}^Jane"}
            name = path.format(id=f"mrn_77{patient}", name=who["PatientName"][:4], shot=shot, n=patient)
            put(src / name, scan(grey(3 * patient + shot), StudyInstanceUID=f"1.{patient}.{shot}", **who))


@pytest.mark.parametrize(
    "path", ["{shot}{n}", "{name}, J/{shot}.dcm", "scan_{id}_{shot}.dcm", "all/{id}/study/{shot}/1"]
)
def test_patients_are_groups_and_are_never_named(tmp_path, src, work, path):
    put_patients(src, path)
    put(src / path.format(id="mrn_779", name="Doej", shot=0, n=9), scan(grey(0))[:500])
    summary = prep.run(src, tmp_path / "out", work=work, workers=1, keep_cols="all", tie="exact")
    listed = rows(work)
    patient = {row["path"]: row["source_path"] for row in listed.values() if row["split"]}
    patient = {path: pydicom.dcmread(src / file).PatientID for path, file in patient.items()}
    assert (len(patient), summary.resize.rejected, summary.resize.classes) == (24, 1, [])
    assert len({listed[path]["group"] for path in patient}) == 8
    assert not straddlers(listed, lambda row: patient[row["path"]])
    published = b"".join(f.read_bytes() for f in [*tmp_path.glob("out/**/*.*"), work / "report.html"])
    assert not [word for word in (b"MRN-77", b"mrn_77", b"Doea", b"Doej", b"Jane") if word in published]
    assert b"MRN-77" not in b"".join(file.read_bytes() for file in work.rglob("*") if file.is_file())


def test_a_name_is_found_in_either_order_and_however_it_is_joined(src, work):
    folders = {
        "OKAFORCHIDI": "Okafor^Chidi",
        "RosaQuispe_ct": "Quispe^Rosa^Maria",
        "Li_Wei": "Li^Wei",
        "Berg, Annika": "Annika Berg",
        "Muller": "Müller^Hans",
        "Nun\u0303ez": "Nuñez^Ana",
        "山田太郎": "Yamada^Tarou=山田^太郎",
        "liver": "Li^Vera",
    }
    for seed, (folder, name) in enumerate(folders.items()):
        put(src / folder / "1.dcm", scan(grey(seed), SpecificCharacterSet="ISO_IR 192", PatientName=name))
    _, listed = resized(src, work, layout="*/*")
    assert [path for path in listed if not path.startswith("patient-")] == ["liver/1.dcm"]


def test_a_photo_in_a_patients_folder_is_theirs(tmp_path, src, work):
    put_patients(src, "{id}/{shot}.dcm")
    put(src / "mrn_773/mrn_773_photo.jpg", texture(99))
    prep.run(src, tmp_path / "out", work=work, workers=1, tie="exact")
    listed = rows(work)
    assert (len(listed), len({row["group"] for row in listed.values()})) == (25, 8)
    assert not [path for path in listed if "mrn" in path]


def test_a_patient_who_returns_keeps_their_split_and_paths(tmp_path, src, work):
    put_patients(src, "{id}/{shot}.dcm")
    prep.run(src, tmp_path / "out", work=work, workers=1, tie="exact")
    before = rows(work)
    for patient in range(8):
        put(src / f"later/{patient}.dcm", scan(grey(100 + patient), PatientID=f"MRN-77{patient} "))
    prep.run(src, tmp_path / "out", work=work, workers=1)
    after = rows(work)
    assert all(after[path]["split"] == row["split"] for path, row in before.items())
    assert not straddlers(
        after, lambda row: row["source_path"].removeprefix("later/").removeprefix("mrn_77")[0]
    )


def test_a_table_names_the_real_files_and_its_groups_add_to_the_patients(tmp_path, src, work):
    put_patients(src, "{id}_{shot}.dcm")
    lines = [
        f"mrn_77{p}_{shot},{'ab'[p % 2]},P{p},{p // 2 * (shot == 0) or ''}"
        for p in range(8)
        for shot in range(3)
    ]
    table = put(tmp_path / "table.csv", "\n".join(["image,label,patient_id,family", *lines]))
    prep.run(src, tmp_path / "out", work=work, workers=1, labels=table, tie="exact")
    assert {json.loads(one["json"])["label"] for one in tar_samples(tmp_path / "out").values()} == {"a", "b"}
    prep.split(work, group_by="family", resplit=True)
    assert len({row["group"] for row in rows(work).values()}) == 5


def test_one_id_for_all_gives_way_to_the_users_groups(tmp_path, src, work):
    for number in range(12):
        put(src / f"case{number // 2}/{number}.dcm", scan(grey(number), PatientID="Anonymous"))
    options = {"work": work, "workers": 1, "layout": "{case}/*", "tie": "exact"}
    with pytest.raises(prep.PrepError, match="--group-by"):
        prep.run(src, tmp_path / "out", **options)
    prep.run(src, tmp_path / "out", group_by="case", **options)
    assert len({row["group"] for row in rows(work).values()}) == 6


def test_runs_that_overflow_their_frame_are_a_reject(capfd):
    data, causes = scan(grey(0)[:12, :12], syntax=uid.RLELossless), set()
    for at in range(-320, -290):
        try:
            shown(data[:at] + b"\x81" + data[at + 1 :])
        except Undecodable as error:
            causes.add(type(error.__cause__).__name__)
    assert "PanicException" in causes
    assert capfd.readouterr().err == ""


def test_frames_without_a_table_of_offsets_are_not_each_searched_for():
    class Counting(io.BytesIO):
        reads = 0

        def read(self, *size):
            self.reads += 1
            return super().read(*size)

    frames = np.arange(200, dtype=np.uint8).repeat(4).reshape(200, 2, 2)
    header = pydicom.dcmread(io.BytesIO(scan(frames, syntax=uid.RLELossless)))
    header.PixelData = encapsulate(
        list(generate_frames(header.PixelData, number_of_frames=200)), has_bot=False
    )
    header.save_as(file := Counting())
    file.seek(0)
    reel = Dicom().reel(file)
    assert [next(reel(str(n))([], 100).read(1))[0, 0, 0] for n in range(100, 200)] == list(range(100, 200))
    assert file.reads < 1000
