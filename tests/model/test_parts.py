"""What every part must do. Each entry of `PARTS` runs all of these."""

import json
from dataclasses import replace

import numpy as np
import pytest
from mixtures import CORNERS, groups, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score

from gaussmix.data.block import Block
from gaussmix.data.memory import Memory
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Stop, climb, expect
from gaussmix.fitting.fit import fit
from gaussmix.fitting.options import Options
from gaussmix.model.fitted import Fitted, freeze
from gaussmix.model.gates import Weights
from gaussmix.model.model import Composed, Model
from gaussmix.model.noise import Noise
from gaussmix.model.parts import PARTS
from gaussmix.model.parts.gaussian import Gaussian
from gaussmix.model.state import State

pytestmark = pytest.mark.parametrize("missing", [0.0, 0.15])
X, LABELS = groups(sizes=100, widths=2.0)
STEPS = Stop(8, 0.0, plain=True)


@pytest.fixture(params=PARTS)
def name(request):
    return request.param


@pytest.fixture
def block(name, missing):
    rows = (2 * X + 8).round().clip(0) if name == "discrete" else X
    return Block(with_holes(rows, missing), 1.0 + np.arange(len(X)) % 3, gaps=missing > 0)


@pytest.fixture
def model(name, block):
    return Model(3, (PARTS[name].suited_to(block),))


@pytest.fixture
def params(model, block):
    return climb(model, block, model.start(block, np.eye(3)[LABELS]), STEPS).params


@pytest.fixture
def fitted(model, params):
    return freeze(model, params, 2, renumber=False)


def test_stats_add_over_blocks_and_start_with_the_counts(model, params, block):
    (part,), (own,), resp = model.parts, params.parts, model.responsibilities(params, block)
    whole = part.stats(own, block, resp)
    halves = [part.stats(own, block[half], resp[half]) for half in (slice(110), slice(110, None))]
    assert whole.shape == (3, part.n_stats(own))
    assert_allclose(sum(halves), whole, atol=1e-8)
    assert_allclose(whole[:, 0], block.counts @ resp)


def test_a_quicker_route_takes_the_same_step(model, params, block):
    quick = expect(model, block, params)
    composed = model.expect(Composed(np.log(params.gate), params.parts, params.gate), block)
    assert composed.log_likelihood == pytest.approx(quick.log_likelihood)
    after = [model.maximize(params, stats).parts[0] for stats in (quick, composed)]
    for ours, theirs in zip(*after, strict=True):
        assert_allclose(ours, theirs, atol=1e-8)
    ends = [climb(model, data, params, STEPS) for data in (block, Memory(block))]
    assert ends[0].score == pytest.approx(ends[1].score, abs=1e-7)


def test_a_step_raises_the_objective_and_changes_nothing_else(model, block):
    start = model.start(block, np.eye(3)[(LABELS + (X[:, 0] > 9)) % 3])
    before = [array.copy() for array in start.parts[0]]
    trace = climb(model, block, start, STEPS).trace
    assert trace[-1] > trace[0] and np.diff(trace).min() > -1e-8
    for array, copy in zip(start.parts[0], before, strict=True):
        assert_array_equal(array, copy)


def test_the_penalty_belongs_to_the_parameters_that_are_returned(model, block):
    few = block[::12]
    end = climb(model, few, model.start(few, np.eye(3)[LABELS[::12]]), Stop(3, 0.0, plain=True))
    assert end.penalty == pytest.approx(model.penalty(end.params, expect(model, few, end.params)))


def test_draws_follow_a_density_that_integrates_to_one(fitted):
    step = 0.5 if fitted.summary.continuous else 1.0
    axis = np.arange(-60, 70, step) if step < 1 else np.arange(60.0)
    grid = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    masses = np.exp(fitted.log_density(Block(grid))) * step**2
    if step == 1:  # a place past a column's levels counts as missing
        masses *= (grid < np.diff(fitted.model.parts[0].starts)).all(axis=1)
    assert masses.sum() == pytest.approx(1, abs=2e-3)
    rows = fitted.draw(20_000, np.random.default_rng(0))[0]
    assert_allclose(rows.mean(axis=0), masses @ grid, atol=0.3 * step)
    assert_allclose(np.cov(rows.T), np.cov(grid.T, aweights=masses), atol=4 * step**2)


def test_completion_keeps_what_is_observed_and_fills_the_rest(fitted):
    rows = np.array([[CORNERS[1, 0], np.nan], [np.nan, np.nan]])
    filled = fitted.complete(rows, None)
    assert filled[0, 0] == CORNERS[1, 0]
    mean = fitted.weights @ fitted.means
    assert_allclose(filled[1], mean if fitted.summary.continuous else mean.round())


def test_the_summary_describes_the_components(fitted):
    summary = fitted.summary
    if summary.continuous:
        centres, spreads, modes = CORNERS, 2, fitted.means
    else:  # a count varies at least as much as a Poisson one
        centres, tables = 2 * CORNERS + 8, fitted.model.parts[0].tables(fitted.params.parts[0])
        spreads, modes = np.sqrt(centres.clip(16)), np.array([t.argmax(1) for t in tables]).T
    unit = 1 if summary.continuous else 2
    assert_allclose(summary.means, centres, atol=0.7 * unit)
    assert_allclose(summary.spreads, spreads, atol=0.6 * unit)
    assert_allclose(fitted.distances(Block(modes)).diagonal(), 0, atol=1e-9)
    assert fitted.summary.title and fitted.summary.description


def test_the_json_form_gives_the_same_density(model, fitted, block):
    fields = fitted.model.parts[0].to_state(fitted.params.parts[0])
    state = State(json.loads(json.dumps(fields, default=np.ndarray.tolist)))
    again = Fitted.of(fitted.weights, *type(model.parts[0]).from_state(state))
    assert_array_equal(again.log_density(block), fitted.log_density(block))


def test_it_shares_a_model_with_another_part_and_with_noise(model, block):
    """Only the part under test sees the groups, so the whole search must run through it."""
    other = np.random.default_rng(1).normal(size=(len(X), 1))
    both = replace(block, rows=np.c_[other, block.rows])
    parts = Gaussian.suited_to(Block(other)), model.parts[0]
    composed = Model(3, parts, columns=(np.array([0]), np.array([1, 2])))
    data = Dataset(both, 3, both.counts.sum(), 3, seed=0, gaps=both.gaps)
    result = fit(composed, data, Options(max_iter=30, n_init=3))
    whole = ~np.isnan(both.rows).any(axis=1)
    assert adjusted_rand_score(LABELS[whole], result.fitted.labels(both[whole])) > 0.9
    assert result.log_likelihood == pytest.approx(both.counts @ result.fitted.log_density(both))

    reach = np.array([5000.0, 50.0, 50.0])
    box = Noise(-reach, reach, 2 * reach)
    noisy = replace(composed, gate=Weights(noise=box))
    wild = Block.concat([both, Block(np.random.default_rng(2).uniform(-reach, reach, (60, 3)))])
    start = noisy.start(both, np.eye(3)[LABELS])
    assert 1 - climb(noisy, wild, start, STEPS).params.gate.sum() == pytest.approx(1 / 11, abs=0.01)
