"""Tables with many columns: the projection, and the autoencoder."""

import json
import sys
from copy import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score as ari
from table_helpers import ROOT, printed, refusal

import gaussmix
from gaussmix import AutoencoderMixture, MixtureClustering
from gaussmix.columns.sparse import telling_columns
from gaussmix.data.block import Block
from gaussmix.data.schema import Column, Schema
from gaussmix.grouping.projecting import comparable, find_projection
from gaussmix.limits import SPARSE_COLUMNS
from gaussmix.model.parts import structures
from gaussmix.model.transforms.autoencoder import through


def wide(n, d, telling, shift=2.0):
    rng, truth = np.random.default_rng(0), np.arange(n) % 3
    X = rng.normal(size=(n, d))
    X[:, :telling] += shift * rng.normal(size=(3, telling))[truth]
    return X, truth


@pytest.mark.parametrize("shape", [(450, 600, 12), (60, 3000, 150)])
def test_groups_are_found_among_noise_in_any_units(shape):
    X, truth = wide(*shape)
    model = MixtureClustering().fit(X := X * np.geomspace(1e-3, 1e3, X.shape[1]))
    assert ari(truth, model.labels_) > 0.95
    assert not gaussmix.diagnose(model, X)


def test_one_wide_gaussian_is_one_group():
    assert MixtureClustering().fit(wide(400, 100, 0)[0]).n_clusters_ == 1


def test_digits():
    X, truth = load_digits(return_X_y=True)
    assert ari(truth, MixtureClustering(10).fit_predict(X)) > 0.8  # k-means has 0.67


def test_sparse_counts_are_grouped_by_their_mix_and_not_their_total():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    rates = rng.gamma(0.15, 1, (3, 400))
    counts = rng.poisson((rates + rates.mean(axis=0))[truth] * rng.lognormal(0, 0.6, (600, 1)))
    model = MixtureClustering().fit(sparse.csr_array(counts))
    assert ari(truth, model.labels_) > 0.95


def projected(X):
    schema = Schema(tuple(Column(f"x{j}", "measurement") for j in range(X.shape[1])))
    projection = find_projection(schema, block := Block(X.astype(float)), 0)
    return projection, comparable(projection, projection.forward(block).rows)


def k_means_agreement(truth, axes):
    return ari(truth, KMeans(len({*truth}), n_init=5, random_state=0).fit_predict(axes))


@pytest.mark.parametrize("batches", [2, 4])
def test_a_batch_that_lacks_columns_lies_with_its_own_kind(batches):
    X, truth = wide(240, 200, 200, shift=1.0)
    rng, batch = np.random.default_rng(1), np.arange(240) % batches
    for each in range(1, batches):
        X[np.ix_(batch == each, rng.random(200) < 0.5)] = np.nan
    axes = pd.DataFrame(projected(X)[1])
    shifts = axes.groupby([truth, batch]).transform("mean") - axes.groupby(truth).transform("mean")
    assert shifts.var().sum() < 0.02 * axes.var().sum()


def test_blanks_do_not_make_measurements_look_like_counts():
    X = (wide(200, 60, 20)[0] + 20) * np.geomspace(1, 1e4, 60)
    X[np.random.default_rng(1).random(X.shape) < 0.6] = np.nan
    assert not projected(X)[0].knees.any()


@pytest.mark.parametrize("spread", [0, 0.5])
def test_short_texts_show_their_topics(spread):
    rng, truth, zipf = np.random.default_rng(0), np.arange(800) % 4, 1 / np.arange(8, 1508)
    topics = np.array([zipf + rng.permutation(zipf) for _ in range(4)]) / (2 * zipf.sum())
    X = rng.multinomial(rng.poisson(25 * rng.lognormal(0, spread, 800)), topics[truth])
    projection, axes = projected(X)
    assert k_means_agreement(truth, axes) > 0.8
    assert projection.n_axes < 20


@pytest.mark.parametrize("blank", [0, 0.2])
@pytest.mark.parametrize("share", [0.03, 0.2, 0.5])
def test_a_lone_column_with_two_modes_of_any_balance_is_kept(share, blank):
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(500, 80)), rng.random(500) < share
    X[:, 1:7] += rng.normal(size=(500, 1))
    X[:, 0] += 10 * truth
    X[rng.random(500) < blank, 0] = np.nan
    basis = projected(X)[0].basis
    assert (basis[0] ** 2).sum() > 0.9 and basis.any(axis=1).sum() < 15


def test_a_sparse_matrix_keeps_rare_columns_that_tell_over_full_ones_that_do_not():
    rng, truth = np.random.default_rng(0), np.arange(400) % 4
    telling = rng.random((400, 400)) < 0.25 * (truth[:, None] == truth)
    X = np.hstack([rng.random((400, SPARSE_COLUMNS + 1000)) < 0.12, telling])
    kept = telling_columns(sparse.csr_array(X))
    assert len(kept) == SPARSE_COLUMNS and sum(j >= X.shape[1] - 400 for j in kept) > 380
    units = rng.choice([-1, 1], X.shape[1]) * 2.0 ** rng.integers(-20, 20, X.shape[1])
    assert len({*kept} & {*telling_columns(sparse.coo_matrix(X * units))}) > 0.9 * len(kept)


def test_a_wide_model_fills_gaps_and_is_saved(tmp_path):
    X = wide(300, 80, 20)[0]
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    MixtureClustering().fit(gappy).save(tmp_path / "m.json")
    errors = (gaussmix.load(tmp_path / "m.json").impute(gappy) - X)[:, :20]
    assert errors[np.isnan(gappy[:, :20])].std() < 0.75 * X[:, :20].std(axis=0).mean()


@pytest.fixture(scope="module")
def coded():
    pytest.importorskip("torch").set_num_threads(1)  # the other workers have the other cores
    X, truth = wide(150, 60, 30)
    X[:, -1] = 7
    return X, truth, AutoencoderMixture(3, n_latent=2).fit(X)


def test_the_autoencoder_clusters_decodes_and_draws(coded):
    X, truth, model = coded
    assert ari(truth, model.labels_) == 1
    errors = model.inverse_transform(model.transform(X)) - X
    assert errors[:, :30].std() < 1.05 and not errors[:, -1].any()
    rows, labels = model.sample(40, component=1)
    assert {*labels} == {*model.predict(rows)} == {1}


def test_a_refit_on_a_stream_drops_the_labels_of_the_earlier_rows(coded):
    X, _, model = coded
    refitted = copy(model).fit(gaussmix.Stream([X[:60], X[60:120]]))
    assert not hasattr(refitted, "labels_")


def test_its_score_is_a_close_bound_on_the_density(coded):
    """With codes of two numbers, the density is an integral over a plane."""
    X, _, model = coded
    coder, rows = model.mixture_.projection_, X[:20]
    mixture = model.mixture_
    reach = (np.abs(mixture.means_) + 6 * mixture.spreads_).max()
    codes = np.mgrid[-reach:reach:0.08, -reach:reach:0.08].reshape(2, -1).T
    prior = gaussmix.GaussianMixture.from_parameters(
        mixture.weights_, mixture.means_, mixture.covariances_, "full"
    ).score_samples(codes)
    codes, prior = codes[prior > -25], prior[prior > -25]
    means = through(coder.decoder, codes) * coder.scales + coder.centre
    spreads = np.sqrt(coder.noise) * coder.scales
    exact = [logsumexp(norm.logpdf(x[:-1], means, spreads).sum(axis=1) + prior) for x in rows]
    gap = np.mean(exact + 2 * np.log(0.08) - model.score_samples(rows))
    assert -0.5 < gap < 3  # 16 draws give a bound only on average


def test_it_repeats_from_a_seed_and_its_file_needs_no_torch(coded, tmp_path, monkeypatch):
    X, _, model = coded
    assert_array_equal(AutoencoderMixture(3, n_latent=2).fit_transform(X), model.transform(X))
    model.save(path := tmp_path / "m.json")
    monkeypatch.setitem(sys.modules, "torch", None)
    assert_allclose(gaussmix.load(path).score_samples(X), model.score_samples(X))
    document = json.loads(path.read_text())
    document["fitted"]["mixture"]["fitted"]["projection"]["decoder"].pop()
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        gaussmix.load(path)


def test_its_prior_is_refitted_with_both_rows_of_a_floor(monkeypatch):
    """The kernel checks no bounds. Given one row, it shrank toward whatever lay in memory."""
    pytest.importorskip("torch")
    from gaussmix.deep import training

    floors, regularise = [], structures.regularise

    def watched(scatter, shares, total, rule, floor, *others):
        floors.append(floor.shape)
        return regularise(scatter, shares, total, rule, floor, *others)

    monkeypatch.setattr(structures, "regularise", watched)
    codes, truth = wide(30, 4, 2)
    training._refitted(codes, np.ones(4), np.eye(3)[truth], "cpu")
    assert floors == [(2, 4)]


def test_a_released_autoencoder_keeps_its_groups():
    X, truth = wide(150, 60, 30)
    assert ari(truth, gaussmix.load(ROOT / "tests/saved/autoencoder-v2.json").predict(X)) == 1


def test_the_command_trains_one(coded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(coded[0]).add_prefix("g").to_csv("t.csv", index=False)
    assert "Variational autoencoder" in printed("fit", "t.csv", "--autoencoder", "-o", "o")
    printed("predict", "o/model.json", "t.csv", "-o", "again.csv")
    assert ari(coded[1], pd.read_csv("again.csv").cluster) == 1
    assert "--covariance" in refusal("fit", "t.csv", "--autoencoder", "--covariance", "full")


def test_without_torch_one_line_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "gaussmix.deep.training", raising=False)
    assert "gaussmix[deep]" in refusal("fit", ROOT / "examples/penguins.csv", "--autoencoder")


def test_a_large_table_keeps_the_detail_of_columns_with_a_large_offset():
    X, _ = wide(2100, 2000, 40)
    schema = MixtureClustering(3).fit(X[:60]).mixture_.schema_
    axes = [find_projection(schema, Block(rows), 0).basis[:, :2] for rows in (X, X + 1e10)]
    assert_allclose(np.linalg.svd(axes[0].T @ axes[1])[1], 1, atol=1e-3)
