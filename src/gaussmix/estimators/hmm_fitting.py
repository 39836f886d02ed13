"""From a `GMMHMM`'s options and some sequences to a fit."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from gaussmix.checks import check_number
from gaussmix.data.block import Block
from gaussmix.data.sample import take_sample
from gaussmix.data.sequences import Sequences
from gaussmix.estimators import options
from gaussmix.estimators.hmm_parameters import (
    ATTRIBUTES,
    Shape,
    check_letters,
    from_params,
    to_params,
)
from gaussmix.estimators.validation import draw_seed
from gaussmix.fitting.em import Climb, Stop, climb, converge, resume
from gaussmix.fitting.race import SAME, Race
from gaussmix.limits import COVARIANCE_CELLS
from gaussmix.model.floor import find_floor
from gaussmix.model.parts.structures import structure
from gaussmix.model.transforms.set_aside import without_collinear
from gaussmix.sequences.model import ChainParams, Decoder, HiddenMarkov, frame_cost
from gaussmix.sequences.starts import allowed_moves, move_together, partitions

_MOST_STEPS = 1000
_SEARCH_FRAMES, _PIECE = 50_000, 2000
_FLOOR_FRAMES = 4000
_STARTS = 8
_QUICK_STARTS = 3  # for a set number of steps, these are compared as they stand


def _family(hmm: Any, shape: Shape, block: Block) -> HiddenMarkov:
    rows = np.asarray(block.rows[:: -(-len(block) // _FLOOR_FRAMES)], float)
    tied = shape.covariance_type == "tied"
    return HiddenMarkov(
        structure("full" if tied else shape.covariance_type),
        tied,
        find_floor(Block(rows)).variances,
        options.ridge("min_covar", hmm.min_covar),
        check_letters("params", hmm.params),
    )


def assigned(hmm: Any) -> dict[str, Any]:
    """The attributes that `init_params` says to start from, by their letters."""
    fresh = check_letters("init_params", hmm.init_params)
    kept = {letter: name for letter, name in ATTRIBUTES.items() if letter not in fresh}
    return {letter: getattr(hmm, name) for letter, name in kept.items() if hasattr(hmm, name)}


def shape_for(hmm: Any, data: Sequences) -> Shape:
    """What to fit to these frames. Raises ValueError if they cannot support it."""
    (frames, d), given = data.block.rows.shape, assigned(hmm)
    shape = Shape.of(hmm, d, given.get("c"))
    s, m = shape.states, shape.n_mix
    # Lone diagonal Gaussians would spend the states on the correlation, and not on the regimes.
    free = hmm.covariance_type == "auto" and m == 1 and "c" not in given
    if free and move_together(data.block.rows, s):
        shape = shape._replace(covariance_type="full")
    if frames < s * m and "m" not in given:
        raise ValueError(f"X has {frames} frames, fewer than the model's {s * m} Gaussians.")
    cells = s * s + s * m * (d * d if shape.covariance_type in ("full", "tied") else d)
    if cells > COVARIANCE_CELLS:
        raise ValueError(
            f"The model would hold {cells:,} numbers, and the limit is {COVARIANCE_CELLS:,}; "
            "use fewer states or columns, or diagonal covariances."
        )
    return shape


def _starts(
    hmm: Any, shape: Shape, model: HiddenMarkov, data: Sequences, rng: np.random.Generator
) -> Iterator[ChainParams]:
    m, given = shape.n_mix, assigned(hmm)
    if len(given) == len(ATTRIBUTES):
        yield to_params(given, shape)
        return
    # Transitions that never lead back want states that follow one another.
    onward = np.ndim(moves := given.get("t", ())) == 2 and not np.tril(moves, -1).any()
    allowed = allowed_moves(shape.states, shape.left_to_right or onward)
    varied = hmm.n_init not in ("auto", 1)
    for labels, chain in partitions(data.block, data.lengths, allowed, m, rng, varied):
        start = model.start(data.block, labels, chain, m)
        if given:
            start = to_params(from_params(start, shape.covariance_type) | given, shape)
        yield start


def _search_frames(shape: Shape, data: Sequences, rng: np.random.Generator) -> Sequences:
    if len(data.block) <= _SEARCH_FRAMES:
        return data
    some = (data if shape.left_to_right else data.cut(_PIECE)).sample(_SEARCH_FRAMES, rng)
    return data if np.isnan(some.block.rows).all(axis=0).any() else some


def _race(hmm: Any, shape: Shape, data: Sequences) -> Climb[ChainParams]:
    """Race several starts on some of the frames, and finish the best on all of them."""
    steps = check_number("n_iter", hmm.n_iter, 0, whole=True, auto=True)
    count = check_number("n_init", hmm.n_init, 1, whole=True, auto=True)
    # hmmlearn's users turn the test off with a tolerance of -inf.
    tolerance = 0.0 if hmm.tol == -math.inf else check_number("tol", hmm.tol, 0)
    rng = np.random.default_rng(draw_seed(hmm.random_state))
    some = _search_frames(shape, data, rng)
    model = _family(hmm, shape, some.block)
    stop = Stop(_MOST_STEPS, tolerance, leap_below=1e-2 * len(data.block))
    stop = stop if steps is None else Stop(steps, tolerance, plain=True)
    wanted = count or (_STARTS if steps is None else _QUICK_STARTS)
    starts = list(islice(_starts(hmm, shape, model, some, rng), wanted))
    if len(starts) == 1:
        return converge(model, data, starts[0], stop)
    if steps is None:
        race = Race(model, some, _MOST_STEPS, max(tolerance, SAME))
        race.run(starts)
        best = race.finished[0] if race.finished else climb(model, some, starts[0], stop)
        return (
            resume(model, data, best, stop)
            if some is data
            else converge(model, data, best.params, stop)
        )
    # A set number of steps means plain restarts, as in hmmlearn.
    trial = stop._replace(steps=steps if count else 0)
    best = max((converge(model, some, start, trial) for start in starts), key=lambda end: end.score)
    return best if count and some is data else converge(model, data, best.params, stop)


def train(hmm: Any, shape: Shape, data: Sequences) -> Climb[ChainParams]:
    """As in `GaussianMixture`, a column that is linear in others is set aside, and put back."""
    full = shape.covariance_type in ("full", "tied")
    if not full or hmm.min_covar != "auto" or assigned(hmm).keys() & {"m", "c"}:
        return _race(hmm, shape, data)
    columns = without_collinear(take_sample(data.block, _FLOOR_FRAMES, 0), data.block)
    if not columns.slopes.any():
        return _race(hmm, shape, data)
    kept = replace(data, block=columns.forward(data.block))
    fit = _race(hmm, shape._replace(columns=len(columns.kept)), kept)
    if not math.isfinite(fit.objective):
        return fit
    means, covariances = columns.widen(fit.params.means, fit.params.covariances)
    params = fit.params._replace(means=means, covariances=covariances)
    decoder = Decoder(params)
    total = data.map(lambda block: decoder.scores(block).sum(), frame_cost(params))
    return replace(fit, params=params, trace=fit.trace + (total - fit.objective))
