"""Settings for the whole test run."""

import os

# The workers share the cores, so a library's idle threads must sleep. If they spin, two tests that
# train at the same time each take several times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
