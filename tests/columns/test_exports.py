"""Tables as survey tools, laboratories and statistics packages write them."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from table_helpers import measure, printed, refusal, saved, saved_book, summary

import gaussmix

N = 200
RNG = np.random.default_rng(5)
ANSWERS = RNG.integers(1, 6, (N, 3))
SIZES = RNG.normal(20, 3, N).round(2)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells_of(tmp_path, cells):
    """How one column is read, beside a measurement."""
    pd.DataFrame({"x": cells, "size": SIZES}).to_csv("t.csv", index=False)
    return measure(tmp_path / "t.csv", plain=False)[1]


def qualtrics(header_rows):
    names = ["StartDate", "Progress", "Duration (in seconds)", "ResponseId", "LocationLatitude"]
    names += ["Q1", "Q2", "Q3"]
    wording = ["Start Date", "Progress", "Duration (in seconds)", "Response ID", "Latitude"]
    wording += ["How often?", "How well,\nin all?", "How soon?"]
    header = [names, wording, [f'{{"ImportId":"{name}"}}' for name in names]][:header_rows]
    own = ([f"2026-01-{1 + i % 28:02} 09:00:00", 100, 60 + i * 7 % 97, f"R_{i}"] for i in range(N))
    return header + [[*each, SIZES[i], *ANSWERS[i].tolist()] for i, each in enumerate(own)]


@pytest.mark.parametrize("form", ["csv", "xlsx", "tsv"])
@pytest.mark.parametrize("header_rows", [1, 2, 3])
def test_qualtrics(header_rows, form, tmp_path):
    rows, path = qualtrics(header_rows), tmp_path / f"t.{form}"
    if form == "xlsx":
        saved_book(path, Sheet0=rows)
    else:
        options = {"sep": "\t", "encoding": "utf-16"} if form == "tsv" else {}
        pd.DataFrame(rows).to_csv(path, header=False, index=False, **options)
    found = measure(path, plain=False, encoding="utf-16" if form == "tsv" else None)[1]
    assert_array_equal(found.values, ANSWERS)
    assert found.left_out == dict.fromkeys(rows[0][:5], "Qualtrics metadata")


def test_qualtrics_without_its_dates(tmp_path):
    rows = [row[3:4] + row[5:] for row in qualtrics(3)]
    assert_array_equal(measure(saved(tmp_path / "t.csv", rows), plain=False)[1].values, ANSWERS)


def test_bars_inside_one_column_are_no_delimiter(tmp_path):
    rows = [["sex", "rank", "size"], *(["FM"[i % 2], "3|1|4|2", s] for i, s in enumerate(SIZES))]
    assert_allclose(measure(saved(tmp_path / "t.csv", rows))[1].values[:, 0], SIZES)


def test_a_list_of_two_options_is_no_decimal_comma(tmp_path):
    mass = [f"{size / 10:.3f}" for size in SIZES]
    rows = zip(mass, np.resize(["1", "2", "3", "1,2", "1,3", "2,3"], N), strict=True)
    found = measure(saved(tmp_path / "t.csv", [["mass", "pick"], *rows]), plain=False)[1]
    assert_allclose(found.values[:, 0], SIZES / 10)


def test_a_first_sample_with_nothing_detected_is_a_row(tmp_path):
    rows = [["well", "lead", "zinc"], ["W0", "ND", "ND"], *(["W1", s, s] for s in SIZES)]
    assert summary("columns", saved(tmp_path / "t.csv", rows))["rows"] == N + 1


def test_a_box_may_be_ticked_in_two_ways(tmp_path):
    found = cells_of(tmp_path, ["x"] * 60 + ["yes"] + [""] * (N - 61))
    assert_array_equal(found.values[:, 0], np.arange(N) < 61)


def test_an_exporters_column_can_be_asked_for(tmp_path):
    path = saved(tmp_path / "t.csv", qualtrics(3))
    said = summary("columns", path, "--kinds", "LocationLatitude=measurement")
    assert said["columns"] == ["LocationLatitude", "Q1", "Q2", "Q3"]


def test_qualtrics_header_rows_in_a_frame_are_named(tmp_path):
    with pytest.raises(ValueError, match="skiprows"):
        gaussmix.TableMixture(1).fit(pd.read_csv(saved(tmp_path / "t.csv", qualtrics(3))))


def test_one_of_an_exporters_names_is_an_ordinary_column():
    X = pd.DataFrame({"Progress": SIZES, "Status": RNG.choice(["open", "shut"], N)})
    assert not gaussmix.TableMixture(1).fit(X).left_out_


def test_surveymonkey(tmp_path):
    ticked = RNG.random((N, 2)) < 0.5
    rows = [["Respondent ID", "Collector ID", "Start Date", "How often?", "Which pets?", ""]]
    rows += [["", "", "", "Response", "Cat", "Dog"]]
    for i, boxes in enumerate(np.where(ticked, ["Cat", "Dog"], "")):
        rows.append([1140000 + 13 * i, 4001, "01/02/2026 09:00", ANSWERS[i, 0], *boxes])
    found = measure(saved(tmp_path / "t.csv", rows), plain=False)[1]
    assert_array_equal(found.values, np.c_[ANSWERS[:, 0], ticked])


@pytest.mark.parametrize("mark", ["Checked", "x", "1", "Yes", "TRUE"])
def test_a_tick_box(mark, tmp_path):
    ticked = RNG.random(N) < 0.35
    found = cells_of(tmp_path, np.where(ticked, mark, ""))
    assert found.schema.columns[0].kind == "yes/no"
    assert_array_equal(found.values[:, 0], ticked)


@pytest.mark.parametrize(
    ("options", "separator"),
    [
        (["Bike", "Bus", "Car", "Train"], ", "),
        (["Bike", "Bus", "Car", "Train"], ";"),
        (["Apps (maps, mail)", "Books", "Films, series", "Games"], ", "),
        (["1", "2", "3", "4"], ","),
    ],
)
def test_a_select_all_list(options, separator, tmp_path):
    ticked = RNG.random((N, 4)) < 0.5
    found = cells_of(tmp_path, [separator.join(np.array(options)[row]) for row in ticked])
    assert found.names == [*(f"x: {option}" for option in options), "size"]
    answered = ticked.any(axis=1)
    assert_array_equal(found.values[answered, :4], ticked[answered])
    assert np.isnan(found.values[~answered, :4]).all()


def test_places_with_commas_are_no_list(tmp_path):
    places = RNG.choice(["Paris, France", "Lyon, France", "Paris, Texas", "Waco, Texas"], N)
    assert cells_of(tmp_path, places).schema.columns[0].kind == "category"


@pytest.mark.parametrize("word", ["ND", "n.d.", "BDL", "<LOQ", "not detected", "0.50 U", "<0.5"])
def test_a_reading_below_the_limit(word, tmp_path):
    values = np.r_[0.5, RNG.lognormal(0, 1, N - 1).round(2)]
    cells = [word if v < 0.5 else f"{v:.2f} J" if v < 0.7 else f"{v:.2f}" for v in values]
    found = cells_of(tmp_path, cells)
    assert_allclose(found.values[:, 0], np.maximum(values, 0.5))
    assert_array_equal(found.values[:, 2], -1.0 * (values < 0.5))


@pytest.mark.parametrize(
    "spelled",
    [
        lambda s: f"{s // 60}:{s % 60:02}.000",
        lambda s: f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}",
        lambda s: str(pd.Timedelta(seconds=s)),
    ],
)
def test_durations_are_seconds(spelled, tmp_path):
    seconds = RNG.integers(70, 3500, N).tolist()
    assert_allclose(cells_of(tmp_path, [*map(spelled, seconds)]).values[:, 0], seconds)


def test_durations_in_a_frame_are_filled_as_durations():
    X = pd.DataFrame({"wait": pd.to_timedelta(SIZES.round(), unit="min"), "size": SIZES})
    filled = gaussmix.TableMixture(1).fit(X).impute(X.assign(wait=X.wait.mask(X.index < 9)))
    assert (filled.wait - X.wait).abs().max() < datetime.timedelta(minutes=1)


def test_times_of_day_are_left_out(tmp_path):
    cells = [f"{RNG.integers(8, 19):02}:{RNG.integers(60):02}:00" for _ in range(N)]
    assert cells_of(tmp_path, cells).left_out == {"x": "date"}


def test_formulas_that_were_never_calculated_are_named(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [["a", "twice"], *([size, f"=2*A{i + 2}"] for i, size in enumerate(SIZES))]:
        book.active.append(row)
    book.save("t.xlsx")
    assert "formula" in printed("fit", "t.xlsx", "-k", 1, "-o", "out", "--no-report")


SURVEY = pd.DataFrame({"size": SIZES, "party": RNG.integers(1, 4, N), "trust": ANSWERS[:, 0]})
PARTIES = {1: "Left", 2: "Centre", 3: "Right"}
GONE = np.arange(N) % 25 == 0


def test_stata_with_labels_and_missing_values():
    X = SURVEY.assign(size=SURVEY["size"].mask(GONE))
    labels = {"party": PARTIES, "trust": {1: "None", 5: "Full"}}
    X.to_stata("t.dta", write_index=False, value_labels=labels)
    said = summary("columns", "t.dta")
    assert said["kinds"] == {"size": "measurement", "party": "category", "trust": "rating"}
    assert said["levels"] == {"party": ["Centre", "Left", "Right"], "trust": [1, 2, 3, 4, 5]}
    assert said["missing_cells"] == GONE.sum()


def test_a_value_that_is_labelled_as_no_answer_is_missing():
    X = SURVEY.assign(trust=SURVEY.trust.mask(SURVEY.index < 2, 77))
    X.to_stata("t.dta", write_index=False, value_labels={"trust": {77: "Refusal"}})
    assert summary("columns", "t.dta")["levels"]["trust"] == [1, 2, 3, 4, 5]


def test_statas_short_floats_are_written_as_they_were_typed():
    X = SURVEY.assign(size=SURVEY["size"].mask(GONE))
    X.astype({"size": "float32"}).to_stata("t.dta", write_index=False)
    printed("fit", "t.dta", "-k", 1, "-o", "out", "--no-report")
    assert_array_equal(pd.read_csv("out/labels.csv")[[*X]], X)


def test_statas_lettered_missing_values():
    X = SURVEY.assign(trust=[("a" if gone else 3.0 + i % 2) for i, gone in enumerate(GONE)])
    pytest.importorskip("pyreadstat").write_dta(X, "t.dta", missing_user_values={"trust": ["a"]})
    said = summary("columns", "t.dta")
    assert (said["levels"]["trust"], said["missing_cells"]) == ([3, 4], GONE.sum())


@pytest.mark.parametrize(("name", "compress"), [("t.sav", False), ("t.zsav", True)])
def test_spss_with_labels_and_missing_values(name, compress):
    X = SURVEY.assign(party=SURVEY.party.mask(GONE, 4), trust=SURVEY.trust.mask(GONE, 6))
    grades = dict(enumerate(["None", "Little", "Some", "Much", "Full", "Unsure"], 1))
    pytest.importorskip("pyreadstat").write_sav(
        X.assign(size=X["size"].mask(GONE, 21.005)),
        name,
        compress=compress,
        variable_value_labels={"party": PARTIES | {4: "Declined"}, "trust": grades},
        variable_measure={"size": "scale", "party": "nominal", "trust": "ordinal"},
        missing_ranges={"size": [21.005], "party": [4], "trust": [{"lo": 6, "hi": 9}]},
    )
    said = summary("columns", name)
    assert said["kinds"] == {"size": "measurement", "party": "category", "trust": "rating"}
    assert said["levels"] == {"party": ["Centre", "Left", "Right"], "trust": [*grades.values()][:5]}
    assert said["missing_cells"] == 3 * GONE.sum()
    printed("fit", name, "-k", 1, "-o", "out", "--no-report")
    assert pd.read_csv("out/labels.csv").party[0] == "Declined"
    printed("impute", name, "-k", 1, "-o", "filled.csv")
    assert {*pd.read_csv("filled.csv").party} == {*PARTIES.values()}


def test_sas_transport(tmp_path):
    X = SURVEY.assign(size=SURVEY["size"].mask(GONE))
    pytest.importorskip("pyreadstat").write_xport(X, "t.xpt")
    assert_allclose(measure(tmp_path / "t.xpt")[1].values, X)


@pytest.mark.parametrize("name", ["t.dta", "t.sav"])
def test_a_file_that_is_cut_short_gets_one_line(name, tmp_path):
    getattr(pytest.importorskip("pyreadstat"), f"write_{name[2:]}")(SURVEY, name)
    saved(tmp_path / name, (tmp_path / name).read_bytes()[:1500])
    assert name in refusal("columns", name)


def test_the_columns_command_gives_kinds_limits_codes_and_reasons():
    X = SURVEY.assign(size=SURVEY["size"].mask(GONE, -999), user_id=np.arange(N) + 7001)
    X.to_csv("t.csv", index=False)
    lines = printed("columns", "t.csv").splitlines()
    why, limits, missing = lines[lines.index("size: measurement") + 1 :][:3]
    assert why.startswith("  Why: ") and missing == "  Missing: -999"
    assert limits == f"  Limits: {SIZES[~GONE].min()} to {SIZES[~GONE].max()}"
    assert lines[lines.index("user_id: left out (identifier)") + 1].startswith("  Why: ")
    said = summary("columns", "t.csv", "--real=-999", "--kinds", "party=category")
    assert (said["limits"]["size"][0], said["kinds"]["party"]) == (-999, "category")


def test_parquet_from_text_has_numbers_where_nothing_is_lost():
    X = pd.DataFrame({"id": [f"{i:05}" for i in range(N)], "price": [f"${s}" for s in SIZES]})
    X.assign(lead=["<1", *SIZES[1:]]).to_csv("t.csv", index=False)
    printed("fit", "t.csv", "-k", 1, "-o", "out", "--no-report", "--format", "parquet")
    back = pd.read_parquet("out/labels.parquet")
    assert (back.id[7], back.lead[0]) == ("00007", "<1")
    assert_allclose(back.price, SIZES)
