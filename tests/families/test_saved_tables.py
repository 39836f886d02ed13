"""Models that hold a schema, as each format saved them, with the answers that they gave then."""

import json

import numpy as np
import pandas as pd
import pytest
from mixtures import damaged_copies
from numpy.testing import assert_allclose
from table_helpers import ROOT, printed

import gaussmix

SAVED = ROOT / "tests/saved"
EXPECTED = json.loads((SAVED / "tables.expected").read_text())
ROWS = pd.read_csv(SAVED / "customers.csv", keep_default_na=False, na_values="")


def answers(model):
    X = ROWS.filter(getattr(model, "feature_names_in_", ROWS.columns))
    if isinstance(model, gaussmix.MixtureClassifier):
        return model.predict_proba(X)[:, 0]
    scores = model.score_samples(X)
    if not getattr(model, "covariates", None):
        return scores
    return np.r_[scores, model.coefficients_.coefficient, model.coefficients_.standard_error]


@pytest.mark.parametrize("name", EXPECTED)
def test_a_file_gives_its_answers_and_again_once_saved_anew(name, tmp_path):
    (model := gaussmix.load(SAVED / name)).save(tmp_path / name)
    for each in model, gaussmix.load(tmp_path / name):
        assert_allclose(answers(each), EXPECTED[name], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", ["missing-v2.json", "gaussian-v3.json"])
def test_a_gaussian_model_keeps_its_missing_code(name, tmp_path):
    pd.DataFrame({"age": [-999, None], "income": 5e4}).to_csv(tmp_path / "t.csv", index=False)
    printed("predict", SAVED / name, tmp_path / "t.csv", "-o", tmp_path / "labels.csv")
    coded, blank = pd.read_csv(tmp_path / "labels.csv").log_density
    assert coded == blank


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXPECTED)
def test_any_damaged_field_is_refused_or_harmless(name, tmp_path):
    for damage in damaged_copies(SAVED / name, path := tmp_path / "damaged.json"):
        try:
            found = answers(gaussmix.load(path))
        except ValueError:
            continue
        assert len(found) >= len(ROWS), damage
