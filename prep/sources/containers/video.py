"""Videos. A frame is numbered by its place among all the frames, so its path is the same at any `--fps`."""

from functools import partial
from typing import IO

from prep.sources.containers.container import Reel
from prep.sources.containers.stack import Stack, Survey, check_count

_TOO_MANY = ("frames at this --fps", "lower that, or cut the video")


class Videos(Stack):
    name = "video"
    suffixes = (
        *(".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4"),
        *(".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".webm", ".wmv"),
    )
    extra, libraries = "video", ("av",)
    decodes = sequential = True
    group = "video"
    most_lots = 1

    def recognises(self, path: str, head: bytes) -> bool:
        return path.lower().endswith(".ts") and head.startswith(b"G") and b"\0" in head  # not TypeScript

    def survey(self, file: IO[bytes], fps: float) -> Survey:
        """Takes the first frame of each 1/fps seconds. Where the video has none, none is made up."""
        import numpy as np

        from prep.images.decode.video import Film

        film = Film(file)
        check_count(film.expected_frames(fps), *_TOO_MANY)
        times = film.timestamps()
        seconds = (times - times[0]) * film.tick
        slack = min(film.tick, 0.001) * 0.999  # many files round their times to milliseconds
        numbers = np.unique(np.floor((seconds + slack) * fps), return_index=True)[1]
        check_count(len(numbers), *_TOO_MANY)
        pictures = dict(zip(numbers.tolist(), map(str, times[numbers].tolist()), strict=True))
        return Survey(pictures, {"seconds": [f"{second:.3f}" for second in seconds[numbers]]})

    def reel(self, file: IO[bytes]) -> Reel:
        from prep.images.decode.video import Player

        player = Player(file)
        return lambda address: partial(player.open, int(address))
