"""Files of Stata, SPSS and SAS, with their labels and their missing values."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gaussmix.columns.cells import as_text, key
from gaussmix.columns.vocabulary import NO_ANSWER
from gaussmix.extras import library
from gaussmix.io.tables.guards import check_unpacked, undamaged
from gaussmix.io.tables.table import FileHints, Frame, Piece, TableFile, distinct, spans

Labels = Mapping[Any, str]
Variable = tuple[Labels, list[Any], bool]  # its labels, its missing values, and if it is ordered


def _with_labels(series: pd.Series, labels: Labels, missing: list[Any], ordered: bool) -> pd.Series:
    """The labels in place of the values, if each has one. Labels for a scale's ends, or for its
    missing values alone, leave it as numbers."""
    real = [value for value in series.dropna().unique().tolist() if value not in missing]
    if not real or any(value not in labels for value in real):
        return series
    texts = {value: labels.get(value, as_text(value)) for value in [*sorted(real), *missing]}
    return series.map(texts).astype(pd.CategoricalDtype([*dict.fromkeys(texts.values())], ordered))


def _table(source: str, frame: pd.DataFrame, about: Mapping[str, Variable]) -> TableFile:
    """A value that is labelled as no answer is missing, though the file may not declare it."""
    columns, missing = {}, {}
    for name, series in frame.items():
        labels, codes, ordered = about[name]
        codes = [*{*codes, *(value for value in labels if key(labels[value]) in NO_ANSWER)}]
        columns[name] = _with_labels(series, labels, codes, ordered)
        shown = {} if columns[name] is series else labels
        missing[name] = tuple(sorted(shown.get(code, as_text(code)) for code in codes))
    frame = pd.DataFrame(columns)

    def pieces() -> Iterator[Piece]:
        return (Frame(source, numbers, frame[span]) for span, numbers in spans(*frame.shape))

    return TableFile(source, "statistics", [*columns], len(columns), pieces, missing=missing)


def open_stata(path: Path, source: str, hints: FileHints) -> TableFile:
    check_unpacked(path.stat().st_size, source)
    with undamaged(source, "a Stata file"), warnings.catch_warnings(action="ignore"):
        values = pd.read_stata(path, convert_categoricals=False)
        with pd.read_stata(path, iterator=True, order_categoricals=False) as file:
            for labels in file.value_labels().values():  # pandas refuses two that are the same
                labels.update(zip(labels, distinct([*labels.values()]), strict=True))
            labelled = file.read()
    about: dict[str, Variable] = dict.fromkeys(values, ({}, [], False))
    for name, own in labelled.select_dtypes("category").items():
        pairs = pd.DataFrame({0: values[name], 1: own}).dropna().drop_duplicates().to_numpy()
        about[name] = {value: text for value, text in pairs if isinstance(text, str)}, [], False
    return _table(source, values, about)


def open_by_readstat(kind: str, path: Path, source: str, hints: FileHints) -> TableFile:
    """`kind` is pyreadstat's name for the format: "sav" for SPSS, "xport" or "sas7bdat" for SAS."""
    pyreadstat = library("pyreadstat", "stats")
    read = getattr(pyreadstat, f"read_{kind}")
    with undamaged(source, "an SPSS or SAS file"):
        size = read(path, metadataonly=True)[1]
        cells = (size.number_rows or 0) * size.number_columns
        check_unpacked(max(8 * cells, path.stat().st_size), source)
        frame, about = read(path, user_missing=True) if kind == "sav" else read(path)
        catalog = path.with_suffix(".sas7bcat")
        catalog = catalog if catalog.exists() else path.with_name("formats.sas7bcat")
        sets = about.value_labels
        if kind == "sas7bdat" and catalog.exists():
            sets = pyreadstat.read_sas7bcat(catalog)[1].value_labels
    found: dict[str, Variable] = {}
    for name, series in frame.items():
        ranges = (series.between(r["lo"], r["hi"]) for r in about.missing_ranges.get(name, ()))
        codes = [value for inside in ranges for value in series[inside].unique().tolist()]
        labels = sets.get(about.variable_to_label.get(name), {})
        found[name] = labels, codes, about.variable_measure.get(name) == "ordinal"
    return _table(source, frame, found)
