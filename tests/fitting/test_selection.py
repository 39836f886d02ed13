import numpy as np
import pytest
from mixtures import groups, with_holes
from sklearn.datasets import load_iris

from gaussmix import FactorMixture, GaussianMixture, StudentMixture, select
from gaussmix.model.parts.structures import UNIT_FREE, structure

IRIS = load_iris().data


def test_iris_gets_the_published_choice():
    found = select(IRIS, covariance_types="all")
    assert len(found.table) == 126
    assert (found.best.covariance_type, found.best.n_components) == ("VEV", 2)
    assert found.best.bic(IRIS) == pytest.approx(561.7285, abs=0.01)


def test_the_table_describes_its_models_and_ignores_units():
    found, rescaled = (select(IRIS * scales, range(1, 5)) for scales in (1, [1, 1000, 0.01, 1]))
    assert set(found.table.covariance_type) == set(UNIT_FREE)
    for row, model in zip(found.table.itertuples(), found.models, strict=True):
        expected = model.score(IRIS) * 150, model.bic(IRIS), model.aic(IRIS), model.icl(IRIS)
        assert (row.log_likelihood, row.bic, row.aic, row.icl) == pytest.approx(expected)
    np.testing.assert_array_equal(
        found.best.predict(IRIS), rescaled.best.predict(IRIS * [1, 1000, 0.01, 1])
    )


def test_a_richer_model_never_scores_below_one_nested_in_it():
    rows = list(select(groups(sizes=400, widths=[2, 3])[0], range(1, 5), "all").table.itertuples())
    for rich in rows:
        for poor in rows:
            nested = structure(rich.covariance_type).nests(structure(poor.covariance_type))
            if nested and rich.n_components >= poor.n_components:
                assert rich.log_likelihood > poor.log_likelihood - 0.02, (rich, poor)


@pytest.mark.parametrize("criterion", ["bic", "icl", "cv", "aic"])
def test_each_criterion_ranks_the_table(criterion):
    found = select(groups()[0], range(1, 6), "tied", criterion)
    assert found.table[criterion].is_monotonic_increasing
    assert found.elbow == 3
    assert found.best.n_components == 3 or (
        criterion in ("aic", "cv") and found.best.n_components > 3
    )


def test_held_out_likelihood_is_below_the_fitted():
    table = select(IRIS, range(1, 5), "full", "cv").table
    assert (table.cv > -2 * table.log_likelihood + table.n_parameters).all()


def test_unsupported_k_is_skipped_and_the_edge_is_reported():
    found = select(np.repeat([[0.0], [5.0], [20.0]], 20, axis=0), range(1, 6))
    assert set(found.skipped.n_components) == {4, 5}
    assert "K = 4 was skipped: there are only 3 distinct rows." in found.notes
    assert "largest tried" in repr(select(groups()[0], range(1, 3)))


def test_auto_inside_the_estimator():
    X, labels = groups()
    model = GaussianMixture("auto", covariance_type="auto").fit(X)
    assert (model.n_components, model.n_components_, model.covariance_type_) == ("auto", 3, "EEI")
    assert model.bic(X) == select(X).table.bic[0]
    with pytest.raises(ValueError, match="labels needs one"):
        model.fit(X, labels=labels)


def test_large_data_and_other_families():
    assert (
        select(groups(sizes=8000)[0], range(2, 5), ["tied", "full"]).best.covariance_type == "tied"
    )
    for estimator in (StudentMixture(), GaussianMixture(noise=True)):
        assert select(groups()[0], range(2, 5), "full", estimator=estimator).best.n_components == 3
    assert select(groups()[0], range(2, 5), estimator=FactorMixture()).best.n_components == 3


@pytest.mark.parametrize("missing", [0.0, 0.05])
def test_a_total_column_does_not_change_the_choice(missing):
    X = groups()[0]
    wide = with_holes(np.c_[X, X.sum(axis=1)], missing)
    assert select(wide, range(1, 7)).best.n_components == 3


def test_a_coin_flip_column_does_not_double_the_clusters():
    X = groups(sizes=200)[0]
    found = select(np.c_[X, np.random.default_rng(1).integers(2, size=600)], range(1, 8))
    assert found.best.n_components == 3
    assert found.skipped.reason.str.contains("tied values").any()
    assert found.table.bic.is_monotonic_increasing


def test_held_out_likelihood_splits_repeated_rows():
    X = np.rint(groups([[0], [8], [16]], 500)[0])
    assert select(X, range(1, 4), "full", "cv").best.n_components == 3


@pytest.mark.parametrize("option", ["n_init", "init_params", "means_init"])
def test_no_option_is_ignored(option):
    with pytest.raises(ValueError, match=option):
        select(IRIS, **{option: "bad"})
