"""A background subtractor's state: a versioned .npz file, described in docs/video.md."""

import json
import zipfile
import zlib
from os import PathLike
from typing import Any

import numpy as np

import gaussmix
from gaussmix.estimators.saving import State
from gaussmix.limits import BACKGROUND_STATE_BYTES
from gaussmix.storage.atomic import replacing
from gaussmix.video.subtractor import BackgroundSubtractor

FORMAT, VERSION = "gaussmix-background", 1
# What a cut, corrupt or encrypted archive raises.
UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError)


def save_state(subtractor: BackgroundSubtractor, path: str | PathLike[str]) -> None:
    fields, arrays = subtractor._state()
    header = {"format": FORMAT, "version": VERSION, "written_by": gaussmix.__version__} | fields
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(
            file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays
        )


def open_arrays(file: Any, path: str | PathLike[str]) -> Any:
    """An .npz file's arrays, unless they would unpack to more than the limit."""
    archive: Any = np.lib.npyio.NpzFile(file, allow_pickle=False)
    if sum(entry.file_size for entry in archive.zip.infolist()) > BACKGROUND_STATE_BYTES:
        raise ValueError(f"{path} unpacks to more than {BACKGROUND_STATE_BYTES:,} bytes.")
    return archive


def load_state(path: str | PathLike[str], n_jobs: int | None = None) -> BackgroundSubtractor:
    """Read what `save_state` wrote. Raises `ValueError` for any other file."""
    with open(path, "rb") as file:
        try:
            archive = open_arrays(file, path)
            header = _header(archive, path)
            try:
                if header.count("version") != VERSION:
                    raise ValueError("its version is not valid")
                return BackgroundSubtractor._restore(header, archive, n_jobs)
            except ValueError as error:
                raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from None
        except UNREADABLE:
            raise ValueError(f"{path} is cut short, damaged, or not a background state.") from None


def _header(archive: Any, path: str | PathLike[str]) -> State:
    try:
        header = json.loads(bytes(archive["header"]))
    except (KeyError, ValueError, TypeError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise ValueError(f"{path} is not a gaussmix background state.")
    version = header.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ValueError(f"{path} is in a newer format (version {version}); upgrade gaussmix.")
    return State(header)
