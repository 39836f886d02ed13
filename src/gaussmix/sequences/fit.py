"""From sequences to a fitted hidden Markov model: the frames to search, the starts and the race."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.data.sample import take_sample
from gaussmix.data.sequences import Sequences
from gaussmix.fitting.em import Climb, Stop, converge, resume
from gaussmix.fitting.race import SAME, Race
from gaussmix.model.floor import find_floor
from gaussmix.model.parts.structures import structure
from gaussmix.model.transforms.set_aside import SetAside, without_collinear
from gaussmix.sequences import glitches
from gaussmix.sequences.model import ChainParams, Decoder, HiddenMarkov, Shape
from gaussmix.sequences.starts import move_together, partitions

_MOST_STEPS = 1000
_SEARCH_FRAMES, _PIECE = 50_000, 2000
_FLOOR_FRAMES = 4000
_STARTS = 8
_QUICK_STARTS = 3  # For a set number of steps, these are compared before any step.


@dataclass(frozen=True)
class ChainOptions:
    """What to fit, and how. None is automatic."""

    shape: Shape
    given: dict[str, Array]  # the fields of `ChainParams` to start from
    learned: frozenset[str]  # the fields that training may change
    ridge: float
    steps: int | None
    tolerance: float
    n_init: int | None
    seed: int

    @property
    def plain(self) -> bool:
        """Whether to take hmmlearn's steps exactly, with no prior on the chain and no glitches."""
        return self.steps is not None and {*self.given, "weights"} == set(ChainParams._fields)


def _search_frames(plan: ChainOptions, data: Sequences, fence: Array) -> Sequences:
    """Some of the sequences, among them those most beyond a fence, which may hold a rare state."""
    if len(data.block) <= _SEARCH_FRAMES:
        return data
    far = glitches.outside(data.block.rows, fence).sum(axis=1) > 0
    pieces = data if plan.shape.left_to_right else data.cut(_PIECE)
    some = pieces.sample(_SEARCH_FRAMES, far, np.random.default_rng([plan.seed, 2]))
    return data if np.isnan(some.block.rows).all(axis=0).any() else some


def _starts(
    plan: ChainOptions, model: HiddenMarkov, block: Block, lengths: Array
) -> Iterator[ChainParams]:
    shape, rng = plan.shape, np.random.default_rng(plan.seed)
    moves = plan.given.get("transitions")
    if moves is not None and not np.tril(moves, -1).any() and np.triu(moves, 1).any():
        # Transitions that only lead onward want states that follow one another.
        shape = shape._replace(left_to_right=True)
    for labels, chain in partitions(block, lengths, shape, rng, varied=(plan.n_init or 1) > 1):
        yield model.start(block, labels, chain, shape.n_mix)._replace(**plan.given)


def _race(
    plan: ChainOptions, data: Sequences, usual: Array | None, fences: Array
) -> Climb[ChainParams]:
    """Race starts from within each fence on some of the frames, and finish the best on all."""
    data = replace(data, block=glitches.with_glitch_density(data.block, usual))
    some = _search_frames(plan, data, fences[1])
    distinct = {glitches.outside(some.block.rows, fence).tobytes(): fence for fence in fences}
    views = [glitches.fenced(some.block, fence) for fence in distinct.values()]
    tied, rows = plan.shape.covariance_type == "tied", views[0].rows
    floor = find_floor(Block(np.asarray(rows[:: -(-len(rows) // _FLOOR_FRAMES)], float)))
    form = structure("full" if tied else plan.shape.covariance_type)
    model = HiddenMarkov(form, tied, floor.variances, plan.ridge, plan.learned, not plan.plain)
    stop = Stop(_MOST_STEPS, plan.tolerance, leap_below=1e-2 * len(data.block))
    stop = stop if plan.steps is None else Stop(plan.steps, plan.tolerance, plain=True)
    if len(plan.given) == len(ChainParams._fields):
        return converge(model, data, ChainParams(**plan.given), stop)
    count = plan.n_init or (_STARTS if plan.steps is None else _QUICK_STARTS)
    starts = [s for view in views for s in islice(_starts(plan, model, view, some.lengths), count)]
    if len(starts) > 1 and plan.steps is not None:
        # A set number of steps means plain restarts, as in hmmlearn.
        trial = stop._replace(steps=plan.steps if plan.n_init else 0)
        best = max((converge(model, some, s, trial) for s in starts), key=lambda end: end.score)
        return best if plan.n_init and some is data else converge(model, data, best.params, stop)
    race = Race(model, some, _MOST_STEPS, max(plan.tolerance, SAME))
    if len(starts) == 1 or not race.run(starts):
        return converge(model, data, starts[0], stop)
    best = race.finished[0]
    if some is data:
        return resume(model, data, best, stop)
    return converge(model, data, best.params, stop)


def _collinear(plan: ChainOptions, block: Block) -> SetAside | None:
    """As in `GaussianMixture`, a column that is linear in others is set aside, and put back."""
    free = math.isnan(plan.ridge) and not {"means", "covariances"} & {*plan.given}
    if not free or plan.shape.covariance_type not in ("full", "tied"):
        return None
    columns = without_collinear(take_sample(block, _FLOOR_FRAMES, 0), block)
    return columns if columns.slopes.any() else None


def fit(plan: ChainOptions, data: Sequences) -> tuple[Climb[ChainParams], Array | None]:
    """The best fit, with a trace that ends at its log-likelihood, and its usual range."""
    shape, fences = plan.shape, glitches.fences(data.block.rows)
    usual = None if plan.plain else glitches.usual_range(data.block.rows)
    lasting = glitches.fenced(data.block, fences[0])
    if shape.covariance_type == "auto":
        # Diagonal Gaussians would spend the states on the correlation, and not on the regimes.
        full = move_together(lasting.rows, shape.states * shape.n_mix)
        plan = replace(plan, shape=shape._replace(covariance_type="full" if full else "diag"))
    if columns := _collinear(plan, lasting):
        kept = replace(data, block=columns.forward(data.block))
        end = _race(plan, kept, glitches.usual_range(kept.block.rows), fences[..., columns.kept])
    else:
        end = _race(plan, data, usual, fences)
    if not math.isfinite(end.objective):
        raise ValueError("A covariance became singular; leave min_covar at its default.")
    params = end.params if plan.given or shape.left_to_right else end.params.in_order()
    if columns:
        means, covariances = columns.widen(params.means, params.covariances)
        params = params._replace(means=means, covariances=covariances)
    total = np.concatenate(Decoder(params).each(Decoder.scores, data, usual)).sum()
    return replace(end, params=params, trace=end.trace + (total - end.objective)), usual
