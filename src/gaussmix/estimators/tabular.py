"""What `TableMixture` and `RegressionMixture` share: covariates, tails, noise and the gate."""

import warnings
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gaussmix.checks import Array, check_choice
from gaussmix.columns.hints import as_names
from gaussmix.estimators import knowledge, options, uncertainty
from gaussmix.estimators.base import BaseMixture
from gaussmix.estimators.common import Reader
from gaussmix.fitting.result import Result
from gaussmix.model.charts import NoErrors
from gaussmix.model.information import Information
from gaussmix.tabular.covariates import odds_table, refuse_collinear, with_errors
from gaussmix.tabular.inputs import Inputs
from gaussmix.tabular.variant import Variant


@dataclass(eq=False, repr=False, kw_only=True)
class TabularMixture(BaseMixture, Reader):
    _GAUSSIAN = False

    covariance_type: Any = "auto"
    covariates: Any = None
    dof: Any = None
    noise: bool = False
    init_params: str = "kmeans"
    assignment: str = "soft"
    equal_weights: bool = False

    def _variant(self, k: int) -> Variant:
        check_choice("assignment", self.assignment, ("soft", "hard"))
        return Variant(
            None if self.dof is None else knowledge.tails(self.dof, k),
            bool(self.noise),
            options.ridge("reg_covar", self.reg_covar),
            self.assignment == "hard",
            bool(self.equal_weights),
            knowledge.fixed_weights(self, k),
        )

    @property
    def _covariate_roles(self) -> dict[str, str]:
        return dict.fromkeys(as_names(self.covariates), "covariate")

    def _can_resume(self) -> bool:
        return super()._can_resume() and {*self._covariate_roles} == {
            *self.schema_.only("covariate").sources
        }

    def _needed(self) -> Array:
        return np.array(self.schema_.positions("covariate", "predictor", "response"), np.intp)

    def _refuse_collinear(self, inputs: Inputs) -> None:
        for role in () if self._resampled else ("covariate", "predictor"):
            if (design := self.schema_.design(role)).terms:
                refuse_collinear(design.rows(inputs.held.rows), design, role)

    def _kept(self, result: Result[Any], inputs: Inputs) -> Result[Any]:
        if self._resampled or not self.schema_.positions("covariate"):
            return result
        settings, held, kind = copy(self), inputs.held, self.weight_type
        settings.n_rows_ = held.total
        # A stream's sample has lost its rows' own weights, so it can only stand for counts.
        lost = inputs.in_order is None and kind != "counts" and inputs.weighted
        kind = "counts" if inputs.in_order is None else kind

        def information() -> Information:
            if lost:
                raise NoErrors("With weights that are not counts, errors need X in memory.")
            return uncertainty.information(settings, result.fitted, held, kind)

        return with_errors(result, held, information)

    @property
    def odds_(self) -> pd.DataFrame:
        if not self.schema_.positions("covariate"):
            raise AttributeError("A fit with no covariates has no odds.")
        names = as_names(self.covariates)
        try:
            table, why = odds_table(self.fitted_, names), uncertainty.UNIDENTIFIED
        except NoErrors as error:
            if (why := str(error)) == uncertainty.UNCLEAR:
                raise
            table = odds_table(self.fitted_, names, errors_too=False)
        if table["standard_error"].isna().any():
            warnings.warn(why, stacklevel=2)
        return table

    @property
    def dof_(self) -> Array | None:
        return self.fitted_.summary.dof
