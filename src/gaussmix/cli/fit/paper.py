"""The tables of a latent class analysis, as `gaussmix fit` works them out and saves them."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import gaussmix
from gaussmix.cli import complain
from gaussmix.data.schema import Table

BOOK = "tables.xlsx"


def tables_of(
    model: Any, selection: Any, X: Any, weights: Any, outcomes: Table | None, resamples: int
) -> dict[str, pd.DataFrame]:
    found = {}
    if selection is not None and selection.models:
        found["Numbers of classes"] = selection.classes(X, weights, resamples)
    if isinstance(model, gaussmix.RegressionMixture):
        found["Regressions"] = model.coefficients_.rename_axis("class").reset_index()
    if isinstance(model, gaussmix.TableMixture):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                found["Class profiles"] = gaussmix.class_profiles(model, X, weights)
            except ValueError as error:
                complain(str(error), "warning")
        for each in caught:
            complain(str(each.message), "warning")
        if model.covariates:
            found["Covariates"] = model.coefficients_
    if outcomes is not None:
        found["Outcomes"], found["Tests of outcomes"] = gaussmix.compare_outcomes(
            model, X, outcomes, weights
        )
    return found


def save(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    plain = {"options": {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True}}
    with pd.ExcelWriter(folder / BOOK, engine="xlsxwriter", engine_kwargs=plain) as book:
        for name, table in tables.items():
            table.to_excel(book, sheet_name=name, index=False)
            book.sheets[name].autofit()
