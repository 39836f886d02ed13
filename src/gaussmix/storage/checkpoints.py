"""A checkpoint file: the statistics of each finished pass, appended as it ends.

It holds a header with the data's fingerprint, then records of a key, a shape, float64s and a
checksum. A record cut short by a kill or a full disk fails its checksum and is dropped.
"""

import os
import struct
import zlib
from pathlib import Path

import numpy as np

from gaussmix.model.stats import Stats
from gaussmix.storage.atomic import replacing

_MAGIC = b"gaussmix checkpoint 1\n"
_HEAD, _TAIL = struct.Struct("<32sQQd"), struct.Struct("<I")


class Checkpoint:
    def __init__(self, path: str | os.PathLike[str], fingerprint: bytes) -> None:
        self.path = Path(path)
        self._places: dict[bytes, int] = {}
        if not self.path.exists():
            with replacing(path) as draft:
                draft.write_bytes(_MAGIC + fingerprint)
        with self.path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise ValueError(f"{path} is not a gaussmix checkpoint; choose another name.")
            if file.read(len(fingerprint)) != fingerprint:
                raise ValueError(f"{path} is a checkpoint of other data or options; delete it.")
            self._end = file.tell()
        while record := self._read(self._end):
            self._places[record[0]] = self._end
            self._end += _HEAD.size + record[1].sums.nbytes + _TAIL.size

    def _read(self, place: int) -> tuple[bytes, Stats] | None:
        with self.path.open("rb") as file:
            file.seek(place)
            if len(head := file.read(_HEAD.size)) < _HEAD.size:
                return None
            key, k, width, log_likelihood = _HEAD.unpack(head)
            if not 0 < 8 * k * width <= self.path.stat().st_size:
                return None
            body = file.read(8 * k * width)
            if file.read(_TAIL.size) != _TAIL.pack(zlib.crc32(head + body)):
                return None
        return key, Stats(log_likelihood, np.frombuffer(body, "<f8").reshape(k, width).copy())

    def get(self, key: bytes) -> Stats | None:
        record = self._read(self._places[key]) if key in self._places else None
        return record[1] if record else None

    def put(self, key: bytes, stats: Stats) -> None:
        record = _HEAD.pack(key, *stats.sums.shape, stats.log_likelihood)
        record += stats.sums.astype("<f8").tobytes()
        try:
            with self.path.open("rb+") as file:
                file.seek(self._end)
                file.write(record + _TAIL.pack(zlib.crc32(record)))
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(self.path)) from None
        self._places[key], self._end = self._end, self._end + len(record) + _TAIL.size

    def close(self) -> None:
        """The fit is done, so the file has no further use."""
        self.path.unlink(missing_ok=True)
