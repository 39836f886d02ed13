"""When each frame of a video file is shown."""

import math
from typing import Any

from av.video.frame import PictureType


class Clock:
    """Seconds from the first frame. Give it each packet, and then the frames that come of it.

    B-frames are stored out of order, so their packets' presentation stamps should go back. AVI
    and ASF have no such stamps, and nor do copies of them in other formats: theirs only count the
    packets. A frame's time is then that of the packet that brings it out of the decoder.
    """

    def __init__(self, stream: Any, rate: float) -> None:
        self._unit, self._usual_step = stream.time_base, 1 / rate
        self._unstamped = stream.container.format.name in ("avi", "asf")
        self._went_back = self._has_b_frames = False
        self._packet_pts = -math.inf
        self._last: tuple[int | None, int | None] = None, None
        self._time = -self._usual_step

    def note(self, packet: Any) -> None:
        if packet.pts is not None:
            self._went_back |= packet.pts < self._packet_pts
            self._packet_pts = packet.pts

    def time(self, frame: Any) -> float:
        self._has_b_frames |= frame.pict_type == PictureType.B
        by_packet = self._unstamped or (self._has_b_frames and not self._went_back)
        last, now = (self._last[1], frame.dts) if by_packet else (self._last[0], frame.pts)
        if last is None or now is None or now <= last:
            self._time += self._usual_step  # a stamp is missing, or two recordings join here
        else:
            self._time += float((now - last) * self._unit)
        self._last = frame.pts, frame.dts
        return self._time
