"""The kernel, which pyproject.toml cannot describe. If it fails to build, its plain reference runs."""

import platform
from glob import glob

from setuptools import Extension, setup

KERNEL = Extension(
    "prep.kernel._native",
    sorted(glob("prep/kernel/c/*.c")),
    depends=sorted(glob("prep/kernel/c/*.h")),
    libraries=["m"],
    extra_compile_args=[
        *("-O3", "-march=haswell", "-mtune=generic", "-fvisibility=hidden", "-fno-math-errno"),
        "-ffp-contract=off",  # so that colours round as Pillow's do
        "-fno-wrapv",  # Python's own flags forbid the compiler what it needs to use vectors
    ],
    py_limited_api=True,
    optional=True,
)

setup(
    ext_modules=[KERNEL] if platform.machine() == "x86_64" else [],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
