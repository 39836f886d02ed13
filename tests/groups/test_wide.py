"""Tables with many columns: the projection, and the autoencoder."""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score as ari
from table_helpers import ROOT, printed, refusal

import gaussmix
from gaussmix import AutoencoderMixture, MixtureClustering
from gaussmix.data.block import Block
from gaussmix.grouping.projecting import find_projection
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
