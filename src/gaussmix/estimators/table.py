"""`TableMixture`."""

from dataclasses import dataclass, replace
from typing import Any

from gaussmix.columns.hints import Hints, as_names
from gaussmix.data.schema import Table
from gaussmix.estimators import options, reading
from gaussmix.estimators.table_filling import TableFillingMixin
from gaussmix.fitting.result import Result
from gaussmix.model.fitted import Fitted
from gaussmix.model.model import Model
from gaussmix.model.state import State
from gaussmix.storage.mixtures import with_training
from gaussmix.tabular import states
from gaussmix.tabular.building import Builder, TableInputs
from gaussmix.tabular.inputs import Inputs

_BESIDE_LEVELS = ["EEI", "VVI", "EEE", "VVV"]  # the structures that "auto" then compares


@dataclass(eq=False, repr=False, kw_only=True)
class TableMixture(TableFillingMixin):
    """A mixture for a table with columns of any kind, and blanks in any of them.

    Measurements, amounts and shares have one correlated Gaussian in each component. Categories,
    ratings and counts are independent within it. Identifiers, dates and free text are left out.

    Parameters
    ----------
    n_components : int, list or "auto"
        Several are compared by BIC.
    kinds : dict, optional
        For any column, one of "measurement", "amount", "share", "count", "rating", "category"
        and "yes/no"; "ignore" to leave it out; or "auto" to use it as whatever it seems to be.
    smoothing : float
        The prior on categories, ratings and counts: each component has this many extra rows,
        spread as the whole table is. 0 gives maximum likelihood.
    covariance_type : str
        Of the Gaussian, as for `GaussianMixture`. By default it is chosen by BIC.
    missing : list, optional
        Words and numbers that stand for a missing cell, besides the usual ones.
    real : list, optional
        Values such as 9999 that look like missing codes, but are not.
    covariates : list of names, optional
        Columns that set each row's weights, by a multinomial logit. Rows that lack one are left
        out of the fit, and get the mean weights afterwards.
    log_columns : list of names, optional
        Amounts whose scale is to be the logarithm, and not the best of several powers.
    dof : "auto", "shared" or float, optional
        Gives the Gaussian Student-t tails, as in `StudentMixture`.
    noise : bool
        Add a component for outliers, which are labelled -1. It is uniform over each column's range
        or levels, and has one weight whatever the covariates.

    `tol`, `max_iter`, `n_init`, `init_params`, `reg_covar`, `assignment`, `equal_weights`,
    `fixed_weights`, `weight_type`, `warm_start`, `random_state`, `n_jobs` and
    `verbose` are as for `GaussianMixture`.

    Attributes
    ----------
    kinds_, left_out_, missing_codes_ : dict
        By column: its kind, why it is not used, and the codes that were found in it.
    weights_ : (K,)
    probabilities_ : dict of DataFrame
        For each category, yes/no column, rating and count, each component's probability of each
        value; and for an amount or share, that of each of its point masses.
    means_, covariances_, precisions_, spreads_ : array
        Of the Gaussian, on the scales that `scale_names_` lists. The matrices are (K, m, m).
    scale_names_ : list
        Such as `["age", "log(income)"]`.
    odds_, coefficients_ : DataFrame
        With covariates: each class's log odds against class 0, which is the largest, with
        standard errors, odds ratios and their 95% intervals.
    log_likelihood_ : float
        The training rows' total, with no prior or penalty.

    The other attributes are those of `GaussianMixture`. None can be assigned.

    Examples
    --------
    >>> import pandas as pd
    >>> from gaussmix import TableMixture
    >>> X = pd.DataFrame({"plan": ["basic", "Plus ", "plus"] * 9, "age": range(20, 74, 2)})
    >>> TableMixture(1).fit(X).probabilities_["plan"].round(2)
       basic  Plus
    0   0.33  0.67
    """

    _INPUT_TAGS = ("sparse", "categorical", "string")

    smoothing: float = 1.0
    reg_covar: float | str = "auto"

    def _read(self, X: Any, sample_weight: Any, warm: bool) -> Table:
        if self.fixed_means is not None:
            raise ValueError("TableMixture takes no fixed_means; GaussianMixture does.")
        if warm and not isinstance(X, Table):
            frames = reading.frames_of(self, self.schema_, X, sample_weight)
            return Table(self.schema_, frames.cells(self.schema_, self.schema_.censored))
        hints = Hints.of(self, roles=self._covariate_roles)
        return reading.read_table(self, X, sample_weight, hints)

    def _scaled(self, inputs: Inputs, counts: list[int], warm: bool) -> TableInputs:
        schema, logged = self.schema_, as_names(self.log_columns)
        self._refuse_collinear(inputs)
        if not self._resampled:
            self.constrain(schema, inputs.data.sample.block)
        if warm or (self._resampled and self._current):
            builder = Builder(self.scale_, self.smoothing)
        else:
            builder = Builder.of(schema, inputs.data, counts, logged, self.smoothing)
        return replace(builder.inputs(inputs.data), in_order=inputs.in_order)

    def _covariance_types(self, names: Any, inputs: Any) -> list[str]:
        if not (scale := inputs.builder.scale).powers:
            return ["VVV"]  # there is no Gaussian, so any one name will do
        beside = scale.discrete or scale.schema.censored or scale.covariates.terms
        if options.is_auto(names) and len(scale.powers) > 1 and beside:
            return _BESIDE_LEVELS
        return options.check_types(names, len(scale.powers))

    def _model(self, inputs: Any, k: int, covariance_type: str) -> Model[Any]:
        return inputs.builder.model(inputs, k, covariance_type, self._variant(k))

    def _kept(self, result: Result[Any], inputs: Any) -> Result[Any]:
        return super()._kept(inputs.builder.kept(result), inputs)

    def _hold(self, fitted: Fitted[Any]) -> None:
        self._current = fitted
        self._schema = (self.projection_ or self.scale_).schema

    def _fitted_fields(self) -> dict[str, Any]:
        return states.fitted_fields(self.fitted_) | {"n_columns": self.n_features_in_}

    def _read_fitted(self, state: State) -> Fitted[Any]:
        return with_training(states.read_fitted(state), state)
