"""The one way to show progress: work calls `track`, and whoever wants it seen says `shown`."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

PATIENCE, _TICK = 2.0, 0.25  # seconds until a status line appears, and between its updates
_display: ContextVar[Any] = ContextVar("display", default=None)
_NOTHING = nullcontext()  # the display of work that is to show none


class _StatusLine:
    """One line on stderr that appears if the work is slow, and is wiped when it ends.

    It needs nothing but a carriage return, which a notebook obeys too.
    """

    def __init__(self, delay: float) -> None:
        self._delay, self._ended = delay, threading.Event()
        self._thread = threading.Thread(target=self._tick, name="gaussmix-progress", daemon=True)
        self.add_task("Working", None)

    def add_task(self, description: str, total: int | None) -> None:
        self._description, self._total, self._done = description, total, 0

    def advance(self, task: None, steps: int) -> None:
        self._done += steps

    def _tick(self) -> None:
        began, width, wait = time.monotonic(), 0, self._delay
        with suppress(OSError, ValueError):  # a closed stderr must not spoil the fit
            while not self._ended.wait(wait):
                count = f" {self._done:,}" * bool(self._done or self._total)
                count += f"/{self._total:,}" if self._total else ""
                line = f"gaussmix: {self._description}{count} ({time.monotonic() - began:.0f} s)"
                width, wait = max(width, len(line)), _TICK
                print(f"\r{line:{width}}", end="", file=sys.stderr, flush=True)
            if width:
                print(f"\r{'':{width}}\r", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()


@contextmanager
def _using(display: Any) -> Iterator[None]:
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


def _in_notebook() -> bool:
    return type(sys.stderr).__module__.startswith(("ipykernel", "marimo"))


def shown(wanted: bool = True, transient: bool = False) -> AbstractContextManager[None]:
    """Draw the progress of the work inside on stderr."""
    if _display.get() is not None:
        return nullcontext()
    if not wanted:
        return _using(_NOTHING)
    if _in_notebook():
        return _using(_StatusLine(0.0))
    from rich import console, progress

    return _using(
        progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=transient,
        )
    )


def as_verbose(verbose: int = 0) -> AbstractContextManager[None]:
    """Bars if `verbose` is positive, and nothing if it is negative.

    At 0, slow work shows a status line if a person is watching: at a terminal or in a notebook,
    and not from a worker.
    """
    if verbose or _display.get() is not None:
        return shown((verbose or 0) > 0)
    watched = _in_notebook() or bool(sys.stderr and getattr(sys.stderr, "isatty", bool)())
    main = threading.current_thread() is threading.main_thread()
    if watched and main and multiprocessing.parent_process() is None:
        return _using(_StatusLine(PATIENCE))
    return nullcontext()


@contextmanager
def track(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Work nested inside gets no bar of its own."""
    display = _display.get()
    if display is None or display is _NOTHING:
        yield lambda steps: None
        return
    task = display.add_task(description, total=total)
    with _using(_NOTHING):
        yield lambda steps: display.advance(task, steps)
    if not isinstance(display, _StatusLine):
        display.update(task, total=display.tasks[task].completed)
