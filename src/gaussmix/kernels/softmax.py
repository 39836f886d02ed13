"""The E-step of a model whose parts each give their own log densities."""

import math

from gaussmix.kernels.compile import Array, kernel
from gaussmix.kernels.elementary import exp
from gaussmix.kernels.vector import lanes, load, store


@kernel
def normalise(joints: Array, densities: Array) -> float:
    """Turn log joint densities (n, K) into responsibilities, and write each row's log density."""
    n, k = joints.shape
    for i in range(n):
        top = joints[i, 0]
        for c in range(1, k):
            top = max(top, joints[i, c])
        for c in range(k):
            joints[i, c] -= top
        densities[i] = top
    whole = n * k - n * k % lanes(joints)
    for place in range(0, whole, lanes(joints)):
        store(joints, place, exp(load(joints, place)))
    for place in range(whole, n * k):
        joints[place // k, place % k] = math.exp(joints[place // k, place % k])
    for i in range(n):
        total = 0.0
        for c in range(k):
            total += joints[i, c]
        share = 1.0 / total
        for c in range(k):
            joints[i, c] *= share
        densities[i] += math.log(total)
    return 0.0  # so that the compiled step can call it by address
