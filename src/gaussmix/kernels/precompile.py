"""Shortens the very first fit: while it compiles the pass, a second process compiles the rest.

Numba compiles on one thread. The two processes meet only in the disk cache, so if the second
is slow or fails, the first compiles what it needs itself.
"""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from gaussmix.kernels.threads import thread_count


def start() -> None:
    # An embedded or frozen program's executable is not Python.
    if thread_count(None) < 2 or not Path(sys.executable).name.lower().startswith("python"):
        return
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    environment |= {"MKL_NUM_THREADS": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    quiet = subprocess.DEVNULL
    with suppress(OSError):
        command = [sys.executable, "-P", "-m", __name__]
        helper = subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)
        atexit.register(helper.wait)
        atexit.register(helper.terminate)


def _compile_the_rest() -> None:
    """In the order in which a fit asks for them."""
    import numpy as np

    from gaussmix.kernels import compile, covariance, gaussian_step, loop, parameters
    from gaussmix.kernels.regularise import regularise

    vector, matrix, rule = np.ones(1), np.ones((1, 1)), np.ones(1, np.intp)
    scratch = vector, np.ones(1, np.int32)
    compile.address(parameters.centre, matrix, matrix, vector, matrix, matrix)
    compile.address(regularise, matrix, vector, 0.0, rule, matrix, 0.0, *scratch)
    compile.address(parameters.factorise, vector, matrix, 0, matrix, vector)
    model = 0, False, rule, matrix, 0.0
    step = gaussian_step.arguments(rule, (matrix, matrix, matrix), False, 1, 1, model)
    compile.address(loop.iterate_compiled, step, matrix, vector, vector, (0.0, False, 0.0))
    compile.address(covariance.solve_aligned, matrix, vector, matrix, rule, 0, *scratch)
    gaussian_step.addresses(None)


if __name__ == "__main__":
    _compile_the_rest()
