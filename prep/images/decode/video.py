"""Read chosen frames of a video with PyAV, decoding as few of the others as is safe.

Packets are read in order and never sought, which is exact in every format. Two kinds are not decoded: those
before the last key frame ahead of a wanted frame, and in H.264 those that no other frame refers to.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from typing import IO, Any

import av
import numpy as np
from av.video.frame import PictureType, VideoFrame
from numpy.typing import NDArray

from prep.images.decode.source import Notes, Source, check_size, cut_short, damaged
from prep.images.decode.strict import decoding, raise_if_out_of_memory
from prep.images.decode.video_frames import is_cut, source_of
from prep.images.model import Undecodable

_KIND = "video"
# FFmpeg goes by a file's content, and its other formats include playlists, which open further files and URLs.
_FORMATS = "asf,avi,flv,matroska,mov,mpeg,mpegts,mpegvideo,mxf,ogg,gif"

_Packet = Any


class Film:
    """The main video stream of a file."""

    def __init__(self, file: IO[bytes]) -> None:
        if is_cut(file):
            raise cut_short(_KIND)
        file.seek(0)
        with decoding(_KIND):
            try:
                self._media = av.open(
                    file, "r", container_options={"format_whitelist": _FORMATS}, metadata_errors="ignore"
                )
            except av.FFmpegError as error:  # even for want of memory, which only an absurd length causes
                raise damaged(_KIND, "its header is lost or not valid") from error
            stream: Any = self._media.streams.best("video")
            if stream is None or stream.disposition & av.stream.Disposition.attached_pic:
                raise Undecodable("the file holds no video, only sound or a cover")
            if stream.codec_context is None:
                raise Undecodable("this build of PyAV has no decoder for the video; convert it to H.264")
        self.stream, self.tick = stream, float(stream.time_base)
        # AVI records only the order of decoding, and FFmpeg's guesses at the other are often wrong.
        self.lacks_times = self._media.format.name == "avi"

    def expected_frames(self, fps: float) -> int:
        """By the header alone; 0 if it does not say."""
        return int(min((self.stream.duration or 0) * self.tick * fps, self.stream.frames))

    def timestamps(self) -> NDArray[np.int64]:
        """Those of the frames that can be shown, in order, in units of `tick`."""
        with decoding(_KIND):
            try:
                times = [packet.pts for packet in self.packets() if not packet.is_discard]
            except av.FFmpegError as error:
                raise damaged(_KIND, "its frames cannot all be found") from error
        if not times:
            raise damaged(_KIND, "it has no frame")
        return np.unique(np.array(times, np.int64))

    def packets(self) -> Iterator[_Packet]:
        """From the first key frame on. Where recordings were joined, the times are made to go on."""
        first, latest, shift = None, 0, 0
        for packet in self._media.demux(self.stream):
            time = packet.pts if packet.pts is not None and not self.lacks_times else packet.dts
            if time is None or not packet.size or (first is None and not packet.is_keyframe):
                continue
            if first is None:
                first = latest = time
            elif packet.is_keyframe and (latest - time - shift) * self.tick > 0.5:
                shift = latest + (packet.duration or 1) - time
            packet.pts = time + shift
            latest = max(latest, packet.pts)
            if packet.pts >= first:  # an earlier one needs frames that the file lacks
                yield packet


class Player:
    """Gives the frames at rising timestamps. Going back starts the file again."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._trusts_keys = file, True
        self._rewind()

    def open(self, time: int, notes: Notes, max_pixels: int) -> Source:
        check_size(_KIND, (self._codec.width, self._codec.height), max_pixels)
        with decoding(_KIND):
            if time < self._asked:
                self._rewind()
            frame = self._frame_at(time)
            return source_of(frame, self._film.stream.sample_aspect_ratio, max_pixels)

    def _rewind(self) -> None:
        self._film = film = Film(self._file)
        self._packets, self._codec = film.packets(), film.stream.codec_context
        self._codec.thread_count = 1  # each core has a worker
        self._is_blind = film.lacks_times and self._codec.has_b_frames
        self._asked = -(2**63)
        self._shown: deque[tuple[int, VideoFrame | None]] = deque()
        """Decoded frames with their times. None stands for a damaged one."""
        self._due: list[int] = []
        """The times of the frames that the decoder has yet to give, if the frames will not tell."""
        self._key: int | None = None
        """The time of the key frame that was skipped to, until it proves to be one."""
        self._is_spoilt = self._has_begun = self._has_ended = False

    def _frame_at(self, time: int) -> VideoFrame:
        """The first frame at or after this time, or else the last."""
        self._asked = time
        while not self._has_ended and not (self._shown and self._shown[-1][0] >= time):
            for packet in self._needed(time):
                if not self._decode(packet, time):
                    self._trusts_keys = False
                    self._rewind()
                    return self._frame_at(time)
                self._forget_before(time)
        self._forget_before(time)
        if not self._shown or (frame := self._shown[0][1]) is None:
            raise damaged(_KIND, "some of its frames cannot be decoded")
        return frame

    def _forget_before(self, time: int) -> None:
        while len(self._shown) > 1 and self._shown[0][0] < time:
            self._shown.popleft()

    def _needed(self, time: int) -> list[_Packet | None]:
        """The next packets, up to one at or after this time. None follows the file's last."""
        needed: list[_Packet | None] = []
        for packet in self._packets:
            may_skip = self._trusts_keys and not self._is_blind and (needed or self._is_spoilt)
            if may_skip and packet.is_keyframe and packet.pts <= time:
                if needed and not self._has_begun:  # it may describe the stream for all others
                    self._decode(needed[0], time)
                needed.clear()
                self._codec.flush_buffers()
                self._due, self._key = [], packet.pts
            needed.append(packet)
            if packet.pts >= time:
                return needed
        return [*needed, None]

    def _decode(self, packet: _Packet | None, time: int) -> bool:
        """False if a frame that was skipped to turns out to need earlier ones."""
        self._has_begun, self._has_ended = True, packet is None
        if packet is not None and self._is_blind:
            heapq.heappush(self._due, packet.pts)
        elif packet is not None and self._codec.name == "h264":
            self._codec.skip_frame = "NONREF" if packet.pts < time else "DEFAULT"
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            raise_if_out_of_memory(error)
            if packet is not None and packet.pts >= (self._key or packet.pts):
                self._is_spoilt = True
                self._shown.append((max(packet.pts, self._shown[-1][0] if self._shown else packet.pts), None))
            return True
        for frame in frames:
            at = heapq.heappop(self._due) if self._due else frame.pts
            if at is None or (self._key is not None and at < self._key):
                continue
            is_fresh = frame.key_frame and frame.pict_type == PictureType.I
            if self._key is not None and not (is_fresh and at == self._key):
                return False
            self._key, self._is_spoilt = None, frame.is_corrupt or (self._is_spoilt and not is_fresh)
            self._shown.append((at, None if self._is_spoilt else frame))
        return True
