"""Shortens the very first fit: while it compiles the pass, a second process compiles the rest.

Numba compiles on one thread. The kernels pass through the disk cache, so if the second process
fails, the first compiles what it needs itself.
"""

import atexit
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gaussmix.kernels import (
    compile,
    em_pass,
    expanded_pass,
    gaussian_step,
    kmeans,
    loop,
    missing,
    parameters,
    softmax,
    survey,
)
from gaussmix.kernels.regularise import regularise
from gaussmix.kernels.threads import thread_count

_started = False


def start(for_tables: bool = False) -> None:
    """Tables also need the kernels for gaps and mixed columns, so then the shares differ."""
    global _started
    if _started:
        return
    _started = True
    # An embedded or frozen program's executable is not Python.
    if thread_count(None) < 2 or not Path(sys.executable).name.lower().startswith("python"):
        return
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"MKL_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    quiet, command = subprocess.DEVNULL, [sys.executable, "-P", "-m", __name__]
    command += ["tables"] * for_tables
    with suppress(OSError):
        helper = subprocess.Popen(
            command, env=environment, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, text=True
        )
        atexit.register(helper.communicate)
        atexit.register(helper.terminate)
        pending, owner = {name for name, _ in _share(for_tables)}, os.getpid()

        def wait(name: str) -> None:
            """The helper names each kernel that it has finished."""
            if name in pending:  # this process does its own share first
                compile.address(em_pass.em_pass, *em_pass.signature(np.float64, False))
            while name in pending and helper.stdout and os.getpid() == owner:
                pending.discard(helper.stdout.readline().strip() or name)

        compile.on_miss.append(wait)


def start_if_new(for_tables: bool = False) -> None:
    """Have the helper work while this process imports scikit-learn and pandas."""
    folder = parameters.centre.stats.cache_path
    if folder and not any(Path(folder).glob("parameters.centre*.nbc")):
        start(for_tables)


def _share(for_tables: bool) -> list[tuple[str, Callable[[], object]]]:
    """The helper's kernels and what compiles each, in the order in which a fit asks for them."""

    def job(kernel: Any, *arguments: Any) -> tuple[str, Callable[[], object]]:
        return kernel.__name__, partial(compile.address, kernel, *arguments)

    vector, matrix, rule = np.ones(1), np.ones((1, 1)), np.ones(1, np.intp)
    jobs = [
        job(kmeans.seed, matrix, vector, matrix, matrix, matrix),
        job(kmeans.lloyd, matrix, vector, 0, matrix, matrix, matrix),
        job(kmeans.merge_closest, matrix, vector, matrix, 0),
        job(parameters.centre, matrix, matrix, vector, matrix, matrix),
        job(regularise, matrix, vector, 0.0, rule, matrix, 0.0, vector, np.ones(1, np.int32)),
        job(parameters.factorise, vector, matrix, 0, matrix, vector),
    ]
    if for_tables:
        jobs += [("complete_runs", missing.addresses), job(softmax.normalise, matrix, vector)]
        jobs += [job(survey.widen_range, matrix, vector, vector)]
        return [*jobs, job(survey.hash_rows, matrix, np.ones(1, np.uint64))]
    model = 0, False, rule, matrix, 0.0
    step = gaussian_step.arguments(rule, (matrix, matrix, matrix), False, 1, 1, model)
    return [*jobs, job(loop.iterate_compiled, step, matrix, vector, vector, (0.0, False, 0.0))]


if __name__ == "__main__":
    for name, build in _share(for_tables=len(sys.argv) > 1):
        build()
        print(name, flush=True)
    compile.address(expanded_pass.expanded_pass, *expanded_pass.signature(np.float64))
