"""PGM and PPM files with their stored values, which Pillow would stretch or cut to 8 bits."""

import re
from pathlib import Path

import numpy as np

from gaussmix.io.image_file import ImageFile, check_size, decoding

SIGNATURE = rb"P[2356][\s#]"
_COMMENT = rb"#[^\r\n]*+"
# The kind, then the width, height and greatest value. One white character ends the header.
_HEADER = re.compile(rb"P(\d)" + 3 * (rb"(?:\s|%b)++(\d+)" % _COMMENT) + rb"(?:%b)?\s" % _COMMENT)
_HEADER_BYTES = 1 << 16


def read_netpbm(path: Path, most: int) -> ImageFile:
    """A file's first image, of at most `most` pixels."""
    with decoding(path, "PGM or PPM"), path.open("rb") as file:
        header = _HEADER.match(file.read(_HEADER_BYTES))
        if header is None:
            raise EOFError
        kind, width, height, greatest = map(int, header.groups())
        channels = 3 if kind in (3, 6) else 1
        check_size(path, (height, width), channels, most)
        count, dtype = height * width * channels, np.dtype("u1" if greatest < 256 else "u2")
        file.seek(header.end())
        if kind in (2, 3):  # these hold their numbers as text
            values = np.fromstring(re.sub(_COMMENT, b"", file.read()), np.int64, sep=" ")[:count]
        else:
            values = np.fromfile(file, dtype.newbyteorder(">"), count)
        if not np.array_equal(pixels := values.astype(dtype), values):
            raise OverflowError
        return ImageFile(pixels.reshape(height, width, channels), rgb=channels == 3)
