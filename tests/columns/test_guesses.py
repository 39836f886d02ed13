"""What a wrong guess may cost: no real cell is overwritten, no row dropped, no rare text kept."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_helpers import command, printed, refusal, summary

import gaussmix

N = 320
RNG = np.random.default_rng(11)
SIZES = RNG.normal(20, 3, N).round(2)
QUICK = ["-k", 1, "-o", "out", "--no-report"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def with_some(values, cell, share=0.1):
    values = np.array(values, object)
    values[:: round(1 / share)] = cell
    return values


def texts(name):
    return pd.read_csv(name, dtype=str, keep_default_na=False)


def imputed(cells):
    """The column before and after `gaussmix impute`, beside one that has real blanks."""
    pd.DataFrame({"x": cells, "size": with_some(SIZES, None, 0.04)}).to_csv("t.csv", index=False)
    printed("impute", "t.csv", "-k", 1, "-o", "filled.csv")
    assert (texts("filled.csv")["size"] != "").all()
    return texts("t.csv").x, texts("filled.csv").x


REAL = {
    "a region": RNG.choice(["NA", "EU", "APAC", "LATAM"], N),
    "an element": RNG.choice(["Na", "Mg", "Fe"], N),
    "a sign": RNG.choice(["-", "+", "++"], N),
    "a price": RNG.choice([49, 99, 499, 999], N),
    "a frost": RNG.normal(6, 4, N).round().clip(-1).astype(int),
    "a scale": RNG.choice([-2, -1, 1, 2], N),
    "a score": RNG.normal(85, 9, N).round().clip(0, 99).astype(int),
    "an age": with_some(RNG.integers(18, 60, N), 99, 0.02),
    "one wild cell": np.r_[RNG.normal(70, 9, N - 1).round(1), -999],
    "no children": with_some(1 + RNG.poisson(1, N), "none", 0.25),
    "a dash for zero": with_some(RNG.gamma(1, 30, N).round(2) + 0.01, "-", 0.25),
    "a continent": RNG.choice(["NA", "Europe", "Asia Pacific"], N),
    "a lost part": RNG.choice(["Missing", "Present", "Damaged"], N),
    "a null result": RNG.choice(["null", "positive", "negative"], N),
    "not for me": RNG.choice(["N/A", "Agree", "Disagree"], N),
    "no change": RNG.choice(["-", "up", "down"], N),
    "a top plan": RNG.choice([0, 10, 25, 999], N),
    "a price list": RNG.choice([5, 10, 15, 20, 25, 30, 40, 50, 100, 999], N),
    "a basement": RNG.choice([-1, 1, 2, 3, 4, 5, 6], N),
    "a lost bet": with_some(RNG.uniform(0.2, 4, N).round(2), -1, 0.33),
    "a cold day": with_some(RNG.integers(2, 30, N), -1, 0.02),
    "no cigarettes": with_some(RNG.integers(30, size=N), "nil"),
    "no opinion": with_some(RNG.integers(1, 6, N), "Don't know"),
    "not detected": with_some(RNG.lognormal(1, 1, N).round(2), "ND"),
}


@pytest.mark.parametrize("case", REAL)
def test_impute_leaves_what_may_be_real(case):
    before, after = imputed(REAL[case])
    assert after.str.lstrip("'").tolist() == before.tolist()  # ++ is guarded, as a formula is


@pytest.mark.parametrize(
    ("values", "code"),
    [
        (RNG.integers(18, 80, N), -999),
        (RNG.integers(1, 6, N), 99),
        (RNG.lognormal(10, 0.4, N).round(), -1),
        (RNG.normal(1200, 200, N).round(), -666666666),
        (RNG.normal(70, 9, N).round(1), "NA"),
        (RNG.normal(70, 9, N).round(1), ".b"),
        (RNG.choice(["north", "south"], N), "#N/A"),
    ],
)
def test_impute_fills_a_code_that_the_column_cannot_hold(values, code):
    before, after = imputed(with_some(values, code))
    coded = np.arange(N) % 10 == 0
    assert before[~coded].tolist() == after[~coded].tolist()
    assert not after[coded].isin([before[0], ""]).any()


def test_na_among_words_is_filled_where_the_file_writes_its_blanks_so():
    X = pd.DataFrame({"side": with_some(RNG.choice(["left", "right"], N), None, 0.25)})
    X.assign(size=with_some(SIZES, None, 0.04)).to_csv("t.csv", index=False, na_rep="NA")
    printed("impute", "t.csv", "-k", 1, "-o", "filled.csv")
    assert {*texts("filled.csv").side} == {"left", "right"}


def test_the_users_word_makes_a_doubtful_code_missing():
    pd.DataFrame({"x": REAL["an age"], "size": SIZES}).to_csv("t.csv", index=False)
    printed("impute", "t.csv", "-k", 1, "--missing", 99, "-o", "filled.csv")
    assert pd.read_csv("filled.csv").x.max() < 60


def test_a_code_belongs_to_its_column():
    X = pd.DataFrame({"grade": with_some(RNG.integers(1, 6, N), 99), "kg": SIZES * 3})
    model = gaussmix.TableMixture(1).fit(X.infer_objects())
    filled = model.impute(pd.DataFrame({"grade": [99], "kg": [99.0]}))
    assert filled.grade[0] in range(1, 6) and filled.kg[0] == 99


@pytest.mark.parametrize("codes", [[-1, -2, -3], [-7, -8, -9], [997, 998, 999]])
def test_several_codes_are_as_blanks(codes):
    values, gone = RNG.normal(60, 9, N).round(), np.arange(N) % 8 == 0
    coded = pd.DataFrame({"x": np.where(gone, RNG.choice(codes, N), values), "size": SIZES})
    fits = [gaussmix.TableMixture(1).fit(X) for X in (coded, coded.assign(x=coded.x.mask(gone)))]
    assert fits[0].missing_codes_ == {"x": sorted(codes)}
    assert fits[0].log_likelihood_ == pytest.approx(fits[1].log_likelihood_)


def test_a_few_wild_cells_are_outliers():
    X = pd.DataFrame({"size": SIZES, "pulse": RNG.normal(70, 7, N).round()})
    X.loc[[3, 80], "pulse"] = 999
    X.to_csv("t.csv", index=False)
    printed("outliers", "t.csv", "-o", "odd.csv")
    assert {*pd.read_csv("odd.csv").nsmallest(2, "rank").index} == {3, 80}


USUAL = pd.DataFrame({"size": SIZES, "grade": RNG.integers(1, 6, N), "faults": 0})
USUAL = USUAL.assign(retries=RNG.poisson(1.5, N), lane=RNG.choice(["left", "right"], N))


@pytest.fixture(scope="module")
def detector():
    return gaussmix.MixtureAnomalyDetector().fit(USUAL)


@pytest.mark.filterwarnings("ignore:.*never saw")
@pytest.mark.parametrize(
    "change", [{"grade": 44}, {"retries": 999}, {"retries": -30}, {"faults": 7}, {"lane": "verge"}]
)
def test_what_training_never_showed_is_an_anomaly(detector, change):
    assert (detector.predict(USUAL[:40]) == 1).mean() > 0.9
    assert (detector.predict(USUAL[:40].assign(**change)) == -1).all()


def test_a_number_past_the_training_range_keeps_its_side():
    X = pd.DataFrame({"rooms": RNG.integers(2, 7, N), "lane": USUAL.lane})
    model = gaussmix.MixtureClassifier().fit(X, np.digitize(X.rooms, [3, 6]))
    assert model.predict(pd.DataFrame({"rooms": [1, 4, 7], "lane": "left"})).tolist() == [0, 1, 2]


@pytest.mark.parametrize("options", [[], ["--criterion", "bic"], ["--response", "size"]])
def test_no_result_holds_rare_text_or_an_identifier(options):
    who = RNG.integers(120, size=N)
    X = pd.DataFrame({"client": [f"Ann{i} Secret{i}" for i in who], "size": SIZES})
    X["contact"], X["ssn"] = [f"secret{i}@example.org" for i in who], 731_000_000 + 977 * who
    X["source"] = ["my secret aunt", "a secret ad", *RNG.choice(["web", "shop"], N - 2)]
    X.assign(depth=RNG.normal(size=N)).to_csv("t.csv", index=False)
    said = printed("fit", "t.csv", "-k", 2, "-o", "out", *options) + printed("columns", "t.csv")
    files = ["out/model.json", "out/report.html"]
    if "--response" not in options:
        printed("sample", "out/model.json", "-n", 2000, "-o", "drawn.csv")
        files.append("drawn.csv")
    for text in said, *(Path(name).read_text() for name in files):
        assert "secret" not in text.lower()
        assert not any(str(number) in text for number in {*X.ssn})


@pytest.mark.parametrize(
    "words",
    [
        ["Below average", "Average", "Above average"],
        ["Not at all", "Somewhat", "All the time"],
        ["None", "Partial", "Total"],
    ],
)
def test_answers_that_sound_like_totals_are_rows(words):
    X = pd.DataFrame(RNG.choice(words, (N, 4))).add_prefix("q")
    X.assign(wave=np.repeat([1, 2], N // 2), year=2025).to_csv("t.csv", index=False)
    said = summary("fit", "t.csv", *QUICK)
    assert (said["rows"], said["skipped_rows"]) == (N, {})


def test_a_last_row_called_total_must_add_up():
    names = [*(f"Site {i}" for i in range(29)), "Total"]
    X = pd.DataFrame({"site": names, "a": SIZES[:30], "b": SIZES[30:60]})
    X.to_csv("t.csv", index=False)
    assert summary("columns", "t.csv")["rows"] == 30
    X.loc[29, ["a", "b"]] = X[["a", "b"]][:29].sum().round(2)
    X.to_csv("t.csv", index=False)
    said = summary("columns", "t.csv")
    assert (said["rows"], said["skipped_rows"]) == (29, {"totals": 1})
    assert "Skipped 1 row of totals" in printed("fit", "t.csv", *QUICK)


@pytest.mark.parametrize("word", ["Average", "All"])
@pytest.mark.parametrize("n", [20, 40])
def test_chance_makes_no_totals_in_a_small_survey(word, n):
    for rng in map(np.random.default_rng, range(40)):
        X = pd.DataFrame(np.c_[rng.poisson([1, 2], (n, 2)), rng.integers(1, 6, n)]).add_prefix("q")
        X.assign(health=rng.choice(["Poor", word, "Good"], n)).to_csv("t.csv", index=False)
        assert summary("columns", "t.csv")["rows"] == n


def test_a_last_mean_that_chance_could_give_is_asked_about():
    X = pd.DataFrame({"plot": [*"abcde", "Mean"], "yield": [12, 40, 31, 25, 52, 32]})
    X.to_csv("t.csv", index=False)
    assert "--skip-footer 1" in refusal("columns", "t.csv")


def test_a_total_may_have_ratios_and_one_that_is_too_large_is_asked_about():
    X = pd.DataFrame(SIZES[:120].reshape(24, 5), columns=[*"abcde"]).assign(shop=range(24))
    X.loc[24] = X.a.sum(), X.b.sum(), 21.37, 18.9, 20.41, np.nan
    X.assign(shop=[*(f"Shop {i}" for i in range(24)), "Total"]).to_csv("t.csv", index=False)
    assert summary("columns", "t.csv")["skipped_rows"] == {"totals": 1}
    X.loc[24, ["a", "b"]] *= 2
    X.assign(shop=[*(f"Shop {i}" for i in range(24)), "Total"]).to_csv("t.csv", index=False)
    assert "--skip-footer 1" in refusal("columns", "t.csv")


@pytest.mark.parametrize("name", ["Name of patient", "Resident name", "Your name", "Sales rep"])
def test_people_who_come_back_are_identifiers(name):
    people = [f"{given} {family}" for given in ("Ann", "Bo", "Cy") for family in ("Oak", "Elm")]
    X = pd.DataFrame({name: RNG.choice(people, N), "Product name": RNG.choice(people, N)})
    assert gaussmix.TableMixture(1).fit(X).left_out_ == {name: "identifier"}


@pytest.mark.parametrize(
    "cells",
    [
        ["4 (my secret twins)", *["0", "1", "2", "3 or more"] * 20],
        [*["ask about my secret pills"] * 2, *[None] * 22],
    ],
)
def test_a_scale_or_a_small_table_keeps_no_ones_own_words(cells):
    X = pd.DataFrame({"x": cells, "size": SIZES[: len(cells)]})
    gaussmix.TableMixture(1).fit(X).save("m.json")
    assert "secret" not in Path("m.json").read_text()


def test_a_first_row_of_worded_ends_is_data():
    words = np.array(["1 (Poor)", "2", "3", "4 (Superb)"])
    X = pd.DataFrame([[words[0]] * 5, *RNG.choice(words, (N - 1, 5))]).add_prefix("q")
    X.to_csv("t.csv", index=False)
    said = summary("columns", "t.csv")
    assert said["rows"] == N and {*said["kinds"].values()} == {"rating"}


def test_numbers_far_from_their_columns_are_a_header():
    X = pd.DataFrame(RNG.normal(2, 0.3, (80, 3)).round(3), columns=[340, 405, 620])
    X.to_csv("t.csv", index=False)
    code, out, err = command("columns", "t.csv")
    assert "--header-row" in err if code else "80 rows" in out


@pytest.mark.parametrize("name", ["item{}", "record{}", "Product {}", "patient_q{}", "user_{}"])
def test_a_name_alone_leaves_no_column_out(name):
    X = pd.DataFrame(RNG.integers(1, 8, (N, 4)), columns=[name.format(j) for j in range(1, 5)])
    assert gaussmix.TableMixture(1).fit(X).kinds_ == dict.fromkeys(X, "rating")


@pytest.mark.parametrize("name", ["birth_year", "Year of birth", "YearBuilt", "yob"])
def test_a_year_that_describes_its_row_is_a_number(name):
    X = pd.DataFrame({name: RNG.integers(1940, 2005, N), "size": SIZES})
    assert gaussmix.TableMixture(1).fit(X).kinds_[name] == "measurement"


def test_a_guard_against_formulas_makes_no_new_level():
    pd.DataFrame({"rh": RNG.choice(["+ive", "-ive"], N), "x": SIZES}).to_csv("t.csv", index=False)
    printed("impute", "t.csv", "-k", 1, "-o", "filled.csv")
    assert summary("columns", "filled.csv")["levels"] == summary("columns", "t.csv")["levels"]


MIXED = USUAL.drop(columns="faults").assign(age=with_some(RNG.integers(18, 80, N), -9).astype(int))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from([*MIXED]), st.booleans(), st.integers(20, N))
def test_the_schema_ignores_the_order_of_rows_and_the_size_of_chunks(key, rising, size):
    X = MIXED.sort_values(key, ascending=rising)
    stream = gaussmix.Stream(lambda: (X[i : i + size] for i in range(0, N, size)))
    model = gaussmix.TableMixture(1, covariance_type="diag", n_init=1)
    assert model.fit(stream).schema_ == model.fit(MIXED).schema_
