"""The container image, built and run with buildah."""

import io
import json
import os
import platform
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from prep.images import IMAGE_SUFFIXES
from tests.cluster.support import ROOT, containers, kubernetes_jobs, output
from tests.helpers import command, digests, put, rows, tar_samples
from tests.images.support import SWAPPED, difference, exif, opened, photo, profile, saved

CACHE = Path(os.environ["SHARDPREP_TEST_CACHE"])
BUILDAH = ["buildah", "--root", CACHE / "containers"]
IS_X86 = platform.machine() == "x86_64"


@dataclass(frozen=True)
class Container:
    name: str
    config: dict
    root: Path

    def call(self, *args, mounts=()):
        """The command line that runs a program inside. `mounts` are FOLDER:TARGET[:ro]."""
        volumes = [f"--volume={mount}" for mount in mounts]
        return [*BUILDAH, "run", "--isolation", "chroot", *volumes, self.name, "--", *args]

    def prep(self, *args, mounts=()):
        return output(*self.call(*self.config["Entrypoint"], *args, mounts=mounts))


def make_base():
    """Turn run.sh's Debian tree into an image, once: a new one would void the cached layers."""
    if "shardprep-base" in output(*BUILDAH, "images"):
        return
    name = output(*BUILDAH, "from", "scratch").strip()
    output(*BUILDAH, "add", name, CACHE / "trixie", "/")
    # The build reaches the package indexes as its host does, so it has to trust whom the host trusts.
    if (certificates := Path("/usr/local/share/ca-certificates")).exists():
        output(*BUILDAH, "copy", name, certificates, certificates)
    output(*BUILDAH, "commit", "--rm", name, "shardprep-base")


@pytest.fixture(scope="module")
def image():
    make_base()
    build = ["bud", "--isolation", "chroot", "--pull-never", "--layers", "--build-arg", "BASE=shardprep-base"]
    output(*BUILDAH, *build, "--file", "docker/Dockerfile", "--tag", "shardprep", ".", cwd=ROOT)
    config = json.loads(output(*BUILDAH, "inspect", "--type", "image", "shardprep"))["OCIv1"]["config"]
    name = output(*BUILDAH, "from", "--pull-never", "shardprep").strip()
    yield Container(name, config, Path(output(*BUILDAH, "mount", name).strip()))
    output(*BUILDAH, "rm", name)


def writable(folder):
    folder.mkdir()
    folder.chmod(0o777)
    return folder


def test_the_entry_point_is_prep_and_the_user_is_not_root(image):
    assert image.config["Entrypoint"] == ["prep"]
    assert image.config["User"] == "10001:10001"
    assert output(*image.call("id", "-u")) == "10001\n"


def test_it_has_the_extras_but_neither_torch_nor_a_compiler(image):
    output(*image.call("python", "-c", "import pillow_heif, s3fs"))
    installed = {path.name.partition("-")[0] for path in image.root.glob("opt/prep/lib/*/*/*.dist-info")}
    assert installed & {"torch", "pillow", "pillow_simd"} == {"pillow_simd" if IS_X86 else "pillow"}
    assert not list(image.root.glob("usr/bin/*gcc*"))


def test_it_runs_on_the_kernel_on_x86(image):
    missing = output(*image.call("python", "-c", "from prep import kernel; print(kernel.MISSING)"))
    assert (missing == "None\n") == IS_X86


def test_resampling_is_by_pillow_simd_with_avx2_on_x86_alone(image):
    assert ("resampling by pillow-simd" in image.prep("--version")) == IS_X86
    if IS_X86:
        [library] = image.root.glob("opt/prep/lib/*/site-packages/PIL/_imaging.*.so")
        for routine in ("HorizontalConvolution8u4x", "VerticalConvolution8u"):
            code = output("objdump", f"--disassemble=ImagingResample{routine}", library)
            assert re.search(r"vpmaddwd.*%ymm", code), routine


def every_format():
    """Files by name: each container, its codecs, and colour profiles wherever they can be carried."""
    picture = photo(150, 100)
    clear = picture.copy()
    clear.putalpha(photo(150, 100, seed=1).convert("L"))
    kinds = {"jpg": "JPEG", "png": "PNG", "webp": "WEBP", "tif": "TIFF", "avif": "AVIF", "heic": "HEIF"}
    files = {
        "progressive.jpg": saved(picture, "JPEG", progressive=True),
        "cmyk.jpg": saved(picture.convert("CMYK"), "JPEG"),
        "stereo.mpo": saved(picture, "MPO", save_all=True, append_images=[photo(150, 100, seed=2)]),
        "grey-profile.png": saved(picture.convert("L"), icc_profile=profile((), 1)),
        "lossless.webp": saved(picture, "WEBP", lossless=True),
        "moving.webp": saved(picture, "WEBP", save_all=True, append_images=[photo(150, 100, seed=2)]),
        "full-chroma.avif": saved(picture, "AVIF", subsampling="4:4:4"),
        "lab.tif": saved(picture.convert("LAB"), "TIFF"),
        "fax.tif": saved(picture.convert("1"), "TIFF", compression="group4"),
        "plain.bmp": saved(picture, "BMP"),
        "plain.gif": saved(picture, "GIF"),
        "plain.ppm": saved(picture, "PPM"),
    }
    for suffix, kind in kinds.items():
        files[f"plain.{suffix}"] = saved(picture, kind)
        files[f"profile.{suffix}"] = saved(picture, kind, icc_profile=SWAPPED)
        files[f"turned.{suffix}"] = saved(picture, kind, exif=exif(6))
        if kind != "JPEG":
            files[f"clear.{suffix}"] = saved(clear, kind)
    for compression in ("tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg", "lzma", "zstd"):
        files[f"{compression}.tif"] = saved(picture, "TIFF", compression=compression)
    deep = np.asarray(picture).astype(np.uint16) * 257
    files["deep.png"] = saved(Image.fromarray(deep[..., 0]))
    tifffile.imwrite(tiled := io.BytesIO(), deep, tile=(32, 32), compression="zlib", photometric="rgb")
    return files | {"tiled.tif": tiled.getvalue()}


@pytest.mark.parametrize(("size", "encode"), [(0, "png"), (40, "png"), (0, "jpg"), (0, "webp")])
def test_it_decodes_every_format_and_profile_as_a_plain_install_does(image, size, encode, tmp_path):
    files = every_format()
    assert all(Path(name).suffix in IMAGE_SUFFIXES for name in files)
    for name, content in files.items():
        put(tmp_path / "source" / name, content)
    inside, plain = writable(tmp_path / "inside"), writable(tmp_path / "plain")
    mounts = [f"{tmp_path}/source:/source:ro", f"{inside}:/data"]
    options = ["--size", size, "--encode", encode, "--workers", 1]
    image.prep("resize", "/source", "work", *options, mounts=mounts)
    image.prep("shard", "work", "out", mounts=mounts)
    assert command("resize", tmp_path / "source", "work", *options, cwd=plain).returncode == 0
    assert command("shard", "work", "out", cwd=plain).returncode == 0

    assert rows(inside / "work") == rows(plain / "work")
    ours, theirs = tar_samples(inside / "out"), tar_samples(plain / "out")
    assert ours.keys() == files.keys()
    for name in files:
        apart = difference(opened(ours[name][encode]), opened(theirs[name][encode]))
        # Decoders differ by rounding. The resamplers also clip at sharp edges in a different order, and a
        # lossy encoder spreads any difference.
        assert apart.max() <= 1 if (size, encode) == (0, "png") else apart.mean() < 3, name


def test_the_kubernetes_steps_give_the_bytes_of_one_run_from_a_read_only_source(image, source, tmp_path):
    steps, whole = writable(tmp_path / "steps"), writable(tmp_path / "whole")
    claims = {"source": source, "data": steps, "tmp": writable(tmp_path / "tmp")}
    for job in kubernetes_jobs():
        for index in reversed(range(job["spec"].get("completions", 1))):
            for container in containers(job):
                mounts = [
                    f"{claims[mount['name']]}:{mount['mountPath']}{':ro' * mount.get('readOnly', False)}"
                    for mount in container["volumeMounts"]
                ]
                args = [word.replace("$(JOB_COMPLETION_INDEX)", str(index)) for word in container["args"]]
                image.prep(*args, mounts=mounts)

    mounts = [f"{source}:/source:ro", f"{whole}:/data"]
    image.prep("run", "/source", "out", "--workers", 2, mounts=mounts)
    assert digests(steps / "out") == digests(whole / "out")
    assert len(tar_samples(whole / "out")) == 500
    assert (whole / "out/manifest.json").stat().st_uid == 10001
    written = subprocess.run(image.call("touch", "/source/new", mounts=mounts), capture_output=True)
    assert b"Read-only file system" in written.stderr
