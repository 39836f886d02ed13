"""`TableMixture` on a sheet with every kind of column."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score
from table_helpers import ROOT

import gaussmix
from gaussmix import (
    GaussianMixture,
    MixtureAnomalyDetector,
    MixtureClassifier,
    Stream,
    TableMixture,
)
from gaussmix.data.memory import Memory
from gaussmix.data.schema import Table
from gaussmix.fitting.em import Stop, climb

customers = runpy.run_path(str(ROOT / "examples/customers.py"))["customers"]
X, KIND = customers(500)
QUICK = TableMixture(4, covariance_type="tied")


@pytest.fixture(scope="module")
def model():
    return clone(QUICK).fit(X)


def test_it_finds_the_groups_and_says_what_it_read(model):
    assert adjusted_rand_score(KIND, model.predict(X)) > 0.97
    assert set(model.kinds_.values()) == set(gaussmix.data.schema.KINDS)
    assert model.left_out_ == {"customer_id": "identifier", "joined": "date"}
    assert model.missing_codes_ == {"income": [-999]}
    assert model.bic_ == pytest.approx(model.bic(X))
    assert not gaussmix.diagnose(model, X)


def test_select_finds_their_number():
    assert gaussmix.select(X, range(2, 6), "tied", estimator=TableMixture()).best.n_components == 4


@settings(max_examples=3, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_units_order_and_spelling_change_no_label(model, seed):
    rng = np.random.default_rng(seed)
    other = X.assign(spend=X["spend"] * 100, channel=" " + X["channel"].str.upper())
    other = other.iloc[rng.permutation(len(X)), rng.permutation(X.shape[1])]
    labels = clone(QUICK).set_params(random_state=seed).fit_predict(other)
    assert adjusted_rand_score(model.predict(X)[other.index], labels) == 1


def test_weights_are_repeats():
    weights = 1 + np.arange(len(X)) % 3
    weighted, repeated = (
        clone(QUICK).fit(X, sample_weight=weights),
        clone(QUICK).fit(X.loc[X.index.repeat(weights)]),
    )
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-2)


def test_known_labels_number_the_components():
    labels = np.where(np.arange(len(X)) < 60, KIND, -1)
    assert (clone(QUICK).fit(X, labels=labels).predict(X) == KIND).mean() > 0.98


def test_a_warm_start_stays_put(model):
    again = clone(QUICK).set_params(warm_start=True).fit(X).fit(X)
    assert again.n_iter_ < 5 and again.log_likelihood_ == pytest.approx(model.log_likelihood_)


def test_the_compiled_step_is_the_models_own():
    estimator = clone(QUICK)
    with estimator.opened(X, [4], None, None, None, False) as inputs:
        own = estimator._model(inputs, 4, "VVV")
        block = inputs.data.through(own.transforms).block
    start = own.start(block, np.eye(4)[np.arange(len(block)) % 4])
    ends = [climb(own, data, start, Stop(6, 0.0, plain=True)) for data in (block, Memory(block))]
    assert own.compiles
    assert_allclose(ends[0].trace, ends[1].trace)
    assert ends[0].penalty == pytest.approx(ends[1].penalty)


@pytest.mark.parametrize("source", ["stream", "dask"])
def test_chunks_give_the_same_fit(model, source):
    by_channel = X.sort_values("channel")  # so that the first chunk lacks most levels
    chunks = Stream(lambda: (by_channel[i : i + 100] for i in range(0, len(X), 100)))
    if source == "dask":
        chunks = pytest.importorskip("dask.dataframe").from_pandas(by_channel, 5, sort=False)
    other = clone(QUICK).fit(chunks)
    assert other.schema_.columns == model.schema_.columns
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-2)
    assert_array_equal(np.asarray(other.predict(chunks)), model.predict(by_channel))


def test_an_unseen_level_is_rare_and_reported_and_kept(model):
    new = X[:5].assign(channel="pigeon")
    with pytest.warns(UserWarning, match="'channel' holds 'pigeon'"):
        scores, filled = model.score_samples(new), model.impute(new)
    half_a_row = 0.5 / (len(X) + 1)
    assert_allclose(scores, model.score_samples(new.assign(channel=None)) + np.log(half_a_row))
    assert (filled["channel"] == "pigeon").all()


def test_drawn_rows_are_possible(model):
    drawn, labels = model.sample(20_000)
    assert list(drawn) == list(model.kinds_) and np.bincount(labels).min() > 1000
    assert set(drawn["channel"]) == set(X["channel"])
    assert set(drawn["satisfaction"]) == {1, 2, 3, 4, 5}
    assert drawn["orders"].dtype.kind == "i" and (drawn["income"] % 100 == 0).all()
    assert drawn["spend"].equals(drawn["spend"].round(2))
    assert drawn.select_dtypes("number").min().min() >= 0 and drawn["share_on_offer"].max() <= 1
    assert drawn["spend"].max() <= 1.25 * X["spend"].max()
    for name in "refunds", "share_on_offer":
        assert (drawn[name] == 0).mean() == pytest.approx((X[name] == 0).mean(), abs=0.015)


@pytest.mark.parametrize("draw", [False, True])
def test_impute_fills_every_kind_and_changes_nothing_else(model, draw):
    names, holes = list(model.kinds_), np.arange(len(X))[:, None] % 10 == np.arange(10)
    gappy = X.assign(**X[names].mask(holes))
    filled = model.impute(gappy, draw=draw)
    kept = gappy.notna() & (gappy != -999)
    assert filled.notna().all().all() and filled["income"].min() > 0
    assert ((filled == gappy) | ~kept).all().all()
    assert set(filled["member"]) == {"yes", "no"} and (filled["orders"] % 1 == 0).all()
    hidden = holes[:, names.index("spend")]
    guesses = np.log([model.impute(gappy, draw=draw)["spend"][hidden] for _ in range(20)])
    assert np.corrcoef(np.log(X["spend"][hidden]), guesses)[0, 1:].mean() > 0.85


@pytest.mark.parametrize("side", ["<", ">"])
@pytest.mark.parametrize(("draw", "scale"), [("normal", "lead"), ("lognormal", "log(lead)")])
def test_a_half_censored_column_gets_the_scale_that_it_was_drawn_on(side, draw, scale):
    """The half of a Gaussian that is left looks skewed, unless the other half is counted too."""
    rng = np.random.default_rng(0)
    lead = pd.Series(rng.normal(20, 4, 1500) if draw == "normal" else rng.lognormal(3, 0.5, 1500))
    hidden = lead < 20 if side == "<" else lead > 20
    frame = pd.DataFrame({"lead": lead.round(2).astype(str).mask(hidden, f"{side}20")})
    assert TableMixture(1, kinds={"lead": "amount"}).fit(frame).scale_names_ == [scale]


@pytest.mark.parametrize("seed", [0, 2])
def test_lognormal_groups_keep_their_scale_when_most_cells_are_censored(seed):
    centres = np.array([[0, 0, 0], [6, 0, 5], [0, 6, -5]])[np.arange(600) % 3]
    cells = pd.DataFrame(2 * np.exp(np.random.default_rng(seed).normal(centres) / 3))
    frame = cells.round(3).astype(str).mask(cells < 3, "<3").set_axis([*"abc"], axis=1)
    model = TableMixture(3, covariance_type="diag").fit(frame)
    assert model.scale_names_ == ["log(a)", "log(b)", "log(c)"]


def test_impute_keeps_censored_cells_and_types():
    rng = np.random.default_rng(0)
    lead = rng.lognormal(1, 1, 90).round(1)
    frame = pd.DataFrame({"lead": np.where(lead < 1.5, "<1.5", lead.astype(str))})
    frame["site"] = pd.Categorical(rng.choice(["a", "b"], 90))
    frame["wet"] = pd.array(rng.random(90) < 0.5, "boolean")
    frame.iloc[:3] = None
    filled = TableMixture().fit(frame).impute(frame)
    pd.testing.assert_frame_equal(filled[3:], frame[3:])
    assert filled.notna().all().all()


def test_a_saved_model_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path / "m.json")
    again = gaussmix.load(tmp_path / "m.json")
    assert again.schema_ == model.schema_ and again.bic_ == model.bic_
    assert_array_equal(again.score_samples(X), model.score_samples(X))


def test_the_released_file_gives_its_old_answers():
    model, sheet = (
        gaussmix.load(ROOT / "tests/saved/table-v2.json"),
        pd.read_csv(ROOT / "examples/customers.csv"),
    )
    assert model.score_samples(sheet).sum() == pytest.approx(model.log_likelihood_, rel=1e-9)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda f: f["schema"]["columns"].pop(),
        lambda f: f["schema"]["columns"][2].update(kind="eval"),
        lambda f: f["schema"]["columns"][2].update(rare=[99]),
        lambda f: f["discrete"]["probabilities"][0].__setitem__(0, 7),
        lambda f: f["discrete"]["n_levels"].reverse(),
        lambda f: f["powers"].__setitem__(0, -3),
    ],
)
def test_a_damaged_file_is_refused(model, spoil, tmp_path):
    model.save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    spoil(document["fitted"])
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        gaussmix.load(path)


def test_the_bootstrap_gives_a_shares_binomial_error():
    frame = pd.DataFrame({"x": ["a"] * 120 + ["b"] * 280})
    table = gaussmix.bootstrap(TableMixture().fit(frame), frame, 200).table.set_index("columns")
    assert table.loc["x: a", "standard_error"] == pytest.approx(np.sqrt(0.21 / 400), rel=0.15)


def test_the_bootstrap_test_sees_a_second_class():
    answers = X[["channel", "member", "orders"]]
    assert gaussmix.bootstrap_test(answers, 1, 9, estimator=TableMixture(n_init=2)).p_value == 0.1


def test_logarithms_are_named_as_such(model):
    plain = GaussianMixture(log_columns=["spend"]).fit(X[["age", "spend"]])
    for each in model, plain:
        with pytest.raises(ValueError, match=r"log\(spend\)"):
            each.distribution_.marginal("spend")
    assert 1 - model.cdf("spend", 1000) == pytest.approx((X["spend"] > 1000).mean(), abs=0.02)


def test_parameters_refuse_edits(model):
    with pytest.raises(ValueError, match="read-only"):
        model.means_[0] = 0


def test_the_detector_sees_a_tiny_amount_and_an_odd_level(tmp_path):
    frame = X.assign(tariff=np.where(X["age"] > 45, "senior", "junior"))
    MixtureAnomalyDetector(0.02).fit(frame).save(tmp_path / "d.json")
    detector, odd = (
        gaussmix.load(tmp_path / "d.json"),
        frame.loc[frame["age"].idxmax() :][:2].copy(),
    )
    odd.iloc[0, -1], odd.iloc[1, frame.columns.get_loc("spend")] = "junior", 0.01
    assert detector.predict(odd)[1] == -1
    assert frame.columns[np.nanargmax(np.abs(detector.explain(odd))[1])] == "spend"
    assert detector.explain(odd)[0, -1] > 3


def test_the_classifier_uses_categories(tmp_path):
    columns, (new, truth) = ["customer_id", "channel", "member", "age"], customers(500, seed=1)
    MixtureClassifier().fit(X[columns], KIND).save(tmp_path / "c.json")
    ours = gaussmix.load(tmp_path / "c.json").score(new[columns], truth)
    assert ours > MixtureClassifier().fit(X[["age"]], KIND).score(new[["age"]], truth) + 0.15


def test_the_report_shows_shares_and_the_columns_left_out(model):
    page = gaussmix.report(model, X.assign(team=np.where(KIND == 3, "<b>", "b"))).html
    assert 'class="levels"' in page and "By the columns that were left out" in page
    assert "&lt;b&gt;" in page and "-999 in “income”" in page
    cells = Table(model.schema_, model.block_of(X).rows)
    assert "By the columns that were left out" not in gaussmix.report(model, cells).html


@pytest.mark.parametrize(
    "columns", [["member"], ["channel", "member"], ["orders", "channel"], ["refunds"]]
)
def test_every_picture_is_drawn_for_few_columns(columns, tmp_path):
    model = TableMixture(2, n_init=1).fit(X[columns])
    assert tmp_path / "clusters.png" in gaussmix.plot.save_figures(model, X, tmp_path)
    assert "<svg" in gaussmix.report(model, X).html
