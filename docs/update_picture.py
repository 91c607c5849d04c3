"""Take first-run.md's picture of the report again: `python docs/update_picture.py`. It needs Chromium."""

import re
import subprocess
import tempfile
from pathlib import Path

from leaves import draw_collection
from PIL import Image

import prep

PICTURE = Path(__file__).with_name("report.webp")
LEFT_OUT = r'<footer|<nav|<section(?! id="attention"| id="conflicts")'
CHROMIUM = [
    *("chromium", "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=1000,880"),
    *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
]

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    draw_collection(folder / "leaves")
    page = Path(prep.run(folder / "leaves", folder / "data", group_pattern=r"(plant\d+)_").report)
    page.write_text(re.sub(LEFT_OUT, r"\g<0> hidden", page.read_text()))
    subprocess.run([*CHROMIUM, f"--screenshot={folder / 'shot.png'}", page.as_uri()], check=True)

    Image.open(folder / "shot.png").convert("RGB").save(PICTURE, quality=85, method=6)
