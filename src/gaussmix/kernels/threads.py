"""One pool of threads for kernels that release the GIL."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from gaussmix.kernels.compile import Array

Item = TypeVar("Item")
Result = TypeVar("Result")

_KEPT_BYTES = 1 << 23
_cores = cache(cpu_count)  # counts what affinity and container quotas leave us
_controller = cache(ThreadpoolController)
_state = threading.local()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_cores(), 64), "gaussmix")


if hasattr(os, "register_at_fork"):  # a child inherits the pool without its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`. None follows the limits that threadpoolctl and joblib set."""
    if n_jobs is None and (idle := getattr(_state, "idle", None)):
        return int(idle.size)
    if n_jobs is None:
        limits = [library.num_threads for library in _controller().lib_controllers]
        return max(1, min([_cores(), *filter(None, limits)]))
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, not {n_jobs!r}.")
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def scratch(size: int, dtype: type) -> Array:
    """Memory for one kernel call. A thread reuses its own, since fresh pages are slow."""
    wanted = size * np.dtype(dtype).itemsize
    if wanted > _KEPT_BYTES:
        return np.empty(size, dtype)
    if len(getattr(_state, "scratch", ())) < wanted:
        _state.scratch = np.empty(wanted, np.uint8)
    return _state.scratch[:wanted].view(dtype)


class _Idle(threading.Semaphore):
    """The threads of a team that have no work."""

    def __init__(self, size: int) -> None:
        super().__init__(size - 1)
        self.size = size


def blas(count: int) -> AbstractContextManager[Any]:
    """A limit on BLAS. It holds for the whole process, so only the main thread sets one."""
    main = threading.current_thread() is threading.main_thread()
    return _controller().limit(limits=count, user_api="blas") if main else nullcontext()


@contextmanager
def team(n_jobs: int | None) -> Iterator[None]:
    """Lend these threads to each `run` inside. BLAS gets one: its idle ones spin on our cores."""
    before, count = getattr(_state, "idle", None), thread_count(n_jobs)
    _state.idle = before or _Idle(count)
    try:
        with blas(1):
            yield
    finally:
        _state.idle = before


@contextmanager
def only_if(worthwhile: bool) -> Iterator[None]:
    """Keep small work on this thread. It is mostly Python, which threads would only queue for."""
    before = getattr(_state, "idle", None)
    _state.idle = before if worthwhile else _Idle(1)
    try:
        yield
    finally:
        _state.idle = before


def run(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """`[function(item) for item in items]`, shared among at most so many threads.

    Inside a `team` or another `run`, it takes those that are idle. The calling thread works too,
    from the first item, so it sees Ctrl-C after the item in hand.
    """
    outer = getattr(_state, "idle", None)
    if (wanted := min(threads or (len(items) if outer else 1), len(items))) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    idle, tickets, stopped = outer or _Idle(threads or 1), itertools.count(1), False

    def work(helping: bool) -> None:
        nonlocal stopped
        before, _state.idle = getattr(_state, "idle", None), idle
        try:
            if not helping:
                results[0] = function(items[0])
            while not stopped and (index := next(tickets)) < len(items):
                results[index] = function(items[index])
        finally:
            stopped, _state.idle = True, before
            if helping:
                idle.release()

    lent = itertools.takewhile(lambda _: idle.acquire(blocking=False), range(wanted - 1))
    helpers = [_pool().submit(work, True) for _ in lent]
    work(False)
    for helper in helpers:
        if helper.cancel():
            idle.release()
            continue
        idle.release()  # this thread's place, while it only waits
        try:
            helper.result()
        finally:
            idle.acquire()
    return results


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of independent jobs, which share a team's idle threads as in `run`."""
    return run(lambda job: job(), jobs)
