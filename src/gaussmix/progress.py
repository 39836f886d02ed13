"""The one way to show progress: work calls `track`, and whoever wants a bar says `shown`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_display: ContextVar[Any] = ContextVar("display", default=None)


@contextmanager
def shown(wanted: bool = True, transient: bool = False) -> Iterator[None]:
    """Draw the progress of the work inside on stderr."""
    if not wanted or _display.get() is not None:
        yield
        return
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=transient,
    )
    token = _display.set(display)
    try:
        with display:
            yield
    finally:
        _display.reset(token)


@contextmanager
def track(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Work nested inside gets no bar of its own."""
    display = _display.get()
    if not display:
        yield lambda steps: None
        return
    task, token = display.add_task(description, total=total), _display.set(False)
    try:
        yield lambda steps: display.advance(task, steps)
        display.update(task, total=display.tasks[task].completed)
    finally:
        _display.reset(token)
