"""Outputs appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def move(source: Path, target: Path, overwrite: bool) -> None:
    """Rename a file or folder. Without `overwrite`, a name that is taken is a FileExistsError."""
    if overwrite or source.is_dir():  # the system never renames over a folder with contents
        source.replace(target)
        return
    target.touch(exist_ok=False)  # of two processes that try this at once, only one succeeds
    try:
        source.replace(target)
    except OSError:
        target.unlink()
        raise


@contextmanager
def replacing(path: str | os.PathLike[str], overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and move it to `path` on success."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} is not a regular file.")
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name[-100:]}")
    try:
        yield draft
        if target.exists():
            draft.chmod(target.stat().st_mode)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        move(draft, target, overwrite)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        draft.unlink(missing_ok=True)
