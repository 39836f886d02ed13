"""The tables of a fit, as `gaussmix fit` works them out and saves them."""

import io
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from math import inf
from pathlib import Path
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter

import gaussmix
from gaussmix.checks import Array
from gaussmix.cli.tables import cluster_table
from gaussmix.data.schema import Table
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.joined import mixture_of
from gaussmix.estimators.structured import StructuredMixture
from gaussmix.estimators.tabular import TabularMixture
from gaussmix.model.charts import NoErrors
from gaussmix.selection import of_one
from gaussmix.tabular.covariates import odds_table

NAME = "tables.xlsx"
_PLAIN = float, int, str, NoneType, np.number
_WIDTHS = 12, 42  # of a column, in characters
_NEAR = 3  # if no range was given, the counts that near the best are compared


def of_clusters(said: Mapping[str, Any]) -> pd.DataFrame:
    """The summary's table, with its figures as numbers, and with every column of the model."""
    lines = [("", "", name, *values) for name, values in cluster_table.heads(said).items()]
    if portraits := said.get("portraits"):
        lines.append(("", "", "description", *portraits.sentences))
        each = [*portraits.outcomes, *portraits.columns, *portraits.others]
        for profile in {profile.name: profile for profile in each}.values():
            lines += [(profile.name, *line) for line in cluster_table.figures(profile)]
    names = [f"cluster {label}" if label >= 0 else "no cluster" for label in said["present"]]
    width = len(header := ["column", "level", "figure", *names])
    return pd.DataFrame([(*line, None)[:width] for line in lines], columns=header)


@dataclass
class Tables:
    """Those of estimates and tests. If there can be no errors, a note says why."""

    model: Any
    X: Table
    weights: Array | None
    labels: Array | None
    given: Mapping[str, Any]  # the options
    lacks: dict[str, None] = field(default_factory=dict)  # the notes, each once

    def _with_any_errors(self, make: Callable[..., Any]) -> Any:
        with warnings.catch_warnings(record=True) as caught:
            try:
                table = make(True)
            except NoErrors as error:
                table, self.lacks[str(error)] = make(False), None
        self.lacks |= dict.fromkeys(str(each.message) for each in caught)
        return table

    def _classes(self, selection: Any, tested: bool) -> pd.DataFrame:
        selection = selection or of_one(mixture_of(self.model), self.X, self.weights)
        resamples, within = (
            self.given.get("--bootstrap", 0) * tested,
            None if "-k" in self.given else _NEAR,
        )
        return selection.classes(self.X, self.weights, resamples, within=within)

    def each(self, selection: Any, outcomes: Table | None) -> Iterator[tuple[str, pd.DataFrame]]:
        """Each that applies, with its heading."""
        model, rows, made = self.model, (self.model, self.X), self._with_any_errors
        if outcomes is not None:
            kind = self.given.get("--weight-type")
            means, tests = made(
                lambda errors: gaussmix.compare_outcomes(
                    *rows, outcomes, self.weights, weight_type=kind, errors=errors
                )
            )
            yield "Outcomes", means
            yield from [("Tests of outcomes", tests.dropna())] * bool(len(tests.dropna()))
        if hasattr(model, "splits_"):
            names = {
                "n_clusters": "clusters",
                "clear": "last_split_at_a_gap",
                "agreement": "models_agree",
            }
            yield "Numbers of clusters", model.splits_.reset_index()[[*names]].rename(columns=names)
        if selection or isinstance(model, BaseMixture) or hasattr(model, "method"):
            yield "Numbers of classes", made(partial(self._classes, selection))
        if isinstance(model, gaussmix.RegressionMixture):
            yield "Regressions", model.coefficients_.rename_axis("class").reset_index()
        if self.X.schema.positions("covariate"):
            yield "Covariates", made(partial(odds_table, model.fitted_, model.covariates))
        if isinstance(model, TabularMixture | StructuredMixture):
            profiles = partial(gaussmix.class_profiles, *rows, self.weights, labels=self.labels)
            yield "Class profiles", made(lambda errors: profiles(errors=errors))
        if self.lacks:
            yield "Notes on the tables", pd.DataFrame({"note": [*self.lacks]})


def save(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    plain = {"strings_to_formulas": False, "strings_to_urls": False}
    # XlsxWriter hides a full disk in an error of its own, so it writes to memory.
    with xlsxwriter.Workbook(file := io.BytesIO(), plain | {"in_memory": True}) as book:
        for name, table in tables.items():
            sheet, cells = book.add_worksheet(name), table.replace({inf: "inf", -inf: "-inf"})
            sheet.write_row(0, 0, table.columns, book.add_format({"bold": True}))
            for j, (heading, column) in enumerate(cells.items()):
                own = column.to_numpy(object, na_value=None).tolist()
                own = [cell if isinstance(cell, _PLAIN) else str(cell) for cell in own]
                sheet.write_column(1, j, own)
                lengths = (len(cell) for cell in {heading, *own} if isinstance(cell, str))
                sheet.set_column(j, j, np.clip(max(lengths, default=0) + 1, *_WIDTHS))
            sheet.freeze_panes(1, 0)
    (folder / NAME).write_bytes(file.getvalue())
