"""A matrix that grows by rows: in memory while it is small, and then in a mapped file."""

import tempfile
from pathlib import Path
from typing import IO

import numpy as np

from gaussmix.checks import Array

MEMORY_BYTES = 200_000_000


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder, self.n = folder, 0
        self.parts: list[Array] = []
        self.file: IO[bytes] | None = None

    def append(self, values: Array) -> None:
        if not self.n:
            self.dtype, self.width = values.dtype, values.shape[1]
        self.n += len(values)
        self.parts.append(np.ascontiguousarray(values, self.dtype))
        if self.n * self.width * self.dtype.itemsize > MEMORY_BYTES:
            if self.file is None:
                self.file = tempfile.NamedTemporaryFile(dir=self.folder, delete=False)  # noqa: SIM115
            while self.parts:
                self.file.write(self.parts.pop(0).data)

    def finish(self) -> Array:
        if self.file is None:
            return np.concatenate(self.parts)
        self.file.close()
        return np.memmap(self.file.name, self.dtype, "r", shape=(self.n, self.width))
