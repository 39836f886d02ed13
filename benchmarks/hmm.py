"""GMMHMM on spoken digits: accuracy, and ten training steps beside hmmlearn's.

    python benchmarks/hmm.py FOLDER

FOLDER holds fsdd_mfcc.npz: frames `X`, and `lengths`, `digit` and `take` for each recording.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

import numpy as np
from common import machine, seconds, verdict
from threadpoolctl import threadpool_limits

from gaussmix import GMMHMM

STEPS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--timed-digits", type=int, default=2, help="hmmlearn needs 10 s for each")
    args = parser.parse_args()
    data = dict(np.load(args.folder / "fsdd_mfcc.npz"))
    frames, lengths, digits = data["X"].astype(float), data["lengths"], data["digit"]

    def recordings(chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return frames[np.repeat(chosen, lengths)], lengths[chosen]

    held_out = data["take"] < 5
    training = [recordings(~held_out & (digits == digit)) for digit in range(10)]
    for options in ({}, {"n_iter": STEPS}, {"n_iter": STEPS, "topology": "left-to-right"}):
        models = [GMMHMM(5, 3, **options).fit(*own) for own in training]
        scores = [model.score_sequences(*recordings(held_out)) for model in models]
        accuracy = np.mean(np.argmax(scores, axis=0) == digits[held_out])
        print(f"{options or 'defaults'}: {accuracy:.1%} ({verdict(accuracy >= 0.98)})")

    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    print(machine("hmmlearn"))

    def fit_all(kind: type) -> None:
        for own in training[: args.timed_digits]:
            model = kind(5, 3, n_iter=STEPS, tol=-np.inf, random_state=0).fit(*own)
            assert model.monitor_.iter == STEPS

    with threadpool_limits(1):
        ours, theirs = seconds(partial(fit_all, GMMHMM)), seconds(partial(fit_all, hmm.GMMHMM), 1)
    print(
        f"A start and {STEPS} steps, one thread: {ours:.3f} s against hmmlearn's {theirs:.1f} s, "
        f"{theirs / ours:.0f} times faster ({verdict(theirs >= 30 * ours)})"
    )
    threaded = seconds(partial(fit_all, GMMHMM))
    print(f"All cores: {threaded:.3f} s, {theirs / threaded:.0f} times faster")


if __name__ == "__main__":
    main()
