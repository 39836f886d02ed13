"""From the command's options to a fitted model. Each option sets one thing.

The model is of the first kind in `_KINDS` that takes all the options. If none does, two that
clash are named.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from importlib import import_module
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

import gaussmix
from gaussmix.checks import Array
from gaussmix.cli.tables import model_values
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.data.schema import Schema
from gaussmix.estimators.options import METHODS
from gaussmix.io.tables.table import listed
from gaussmix.model.parts.structures import UNIT_FREE

_BAYESIAN_COMPONENTS = 20
_GROUPS, _TABLE, _LINES = "MixtureClustering", "TableMixture", "RegressionMixture"
IMPUTER = "MixtureImputer"  # which no option chooses
_PLAIN = {"GaussianMixture", "BayesianGaussianMixture", "FactorMixture"}
_OF_NUMBERS = _PLAIN | {"StudentMixture"}
_MIXTURES = _OF_NUMBERS | {_TABLE, _LINES}
_COMPARED = _MIXTURES - {"BayesianGaussianMixture"}
# Each kind, and the option without which it is not used.
_KINDS = {
    _GROUPS: None,
    _TABLE: None,
    "GaussianMixture": None,
    "StudentMixture": "--student",
    "BayesianGaussianMixture": "--bayesian",
    "FactorMixture": "--factors",
    "AutoencoderMixture": "--autoencoder",
    _LINES: "--response",
}
# The estimators' name for each option that only some of them take.
_PARAMETERS = {
    "--covariance": "covariance_type",
    "--smoothing": "smoothing",
    "--student": "dof",
    "--noise": "noise",
    "--factors": "n_factors",
    "--isotropic": "isotropic",
    "--hard": "assignment",
    "--equal-weights": "equal_weights",
    "--prior": "prior",
    "--fix-weight": "fixed_weights",
    "--fix-covariance": "fixed_covariances",
    "--covariates": "covariates",
    "--response": "response",
    "--kinds": "kinds",
    "--n-init": "n_init",
    "--init": "init_params",
    "--init FILE": "precisions_init",
    "--max-iter": "max_iter",
    "--tol": "tol",
    "--reg-covar": "reg_covar",
    "--device": "device",
}
# For the other such options, the kinds that take them.
_TAKERS = {
    "--bayesian": {"BayesianGaussianMixture"},
    "--autoencoder": {"AutoencoderMixture"},
    "--criterion": _COMPARED,
    "--bootstrap": _COMPARED,
    "a range for -k": _COMPARED | {_GROUPS},
    "--known": _MIXTURES,
    "--checkpoint": _MIXTURES | {_GROUPS},
    "--log": {*_KINDS} - {_LINES, "AutoencoderMixture"},
    "--numbers": {*_KINDS} - {_LINES},
    "--fix-mean": _OF_NUMBERS,
    "--merge": _OF_NUMBERS,
    "--animate": _OF_NUMBERS,
    "--format mat": _PLAIN,
    "--errors": {"GaussianMixture"},
}
_FIXED = "--fix-mean", "--fix-covariance", "--fix-weight"
# The options that clash in any kind.
_CLASHES = {
    "--format mat": ("--merge", "--log", "--noise", "--names"),
    "--known": ("--merge", "--device", "--scheduler", "--bootstrap", "a range for -k"),
    "--errors": ("--log", "--bootstrap", "--merge", "--animate", "--device", "--scheduler"),
    "--device": ("--scheduler",),
    "--bootstrap": (*_FIXED, "--init FILE"),
    "--covariates": ("--fix-weight", "--equal-weights"),
    "--factors": ("--covariance",),
    "--init FILE": ("a range for -k", "--n-init"),
    "--numbers": ("--kinds",),
}
_OF_A_GAUSSIAN = {"--covariance", "--student", "--noise", "--reg-covar"}
_SAME = {"--dof": "--student", "--merge-to": "--merge", "--prior-rows": "--prior"}


def given_options(*groups: Any) -> dict[str, Any]:
    """By flag, the options of these dataclasses that are not at their defaults."""
    each = ((option, getattr(group, option.name)) for group in groups for option in fields(group))
    return {
        "-k" if option.name == "components" else "--" + option.name.replace("_", "-"): value
        for option, value in each
        if value != option.default
    }


@cache
def _takes(kind: str, flag: str) -> bool:
    if flag in _PARAMETERS:
        return _PARAMETERS[flag] in getattr(gaussmix, kind)().get_params()
    return kind in _TAKERS.get(flag, _KINDS)


def _kinds_for(flags: Sequence[str], among: list[str]) -> list[str]:
    return [kind for kind in among if all(_takes(kind, flag) for flag in flags)]


def _clash(first: str, *others: str) -> ValueError:
    why = " MATLAB's gmdistribution holds only a plain Gaussian mixture."
    why *= "--format mat" in (first, *others)
    return ValueError(f"{first} does not work with {' and '.join(others)}.{why}")


def _kind(flags: list[str]) -> str:
    for flag, others in _CLASHES.items():
        for other in (other for other in others if {flag, other} <= {*flags}):
            raise _clash(flag, other)
    among = [kind for kind, needed in _KINDS.items() if needed in (None, *flags)]
    if "--numbers" in flags:  # the estimators of plain numbers can do more with them
        among.sort(key=lambda kind: kind == _TABLE)
    if kinds := _kinds_for(flags, among):
        return kinds[0]
    sets = (own for size in range(2, len(flags) + 1) for own in combinations(flags, size))
    raise _clash(*next(own for own in sets if not _kinds_for(own, among)))


@dataclass
class Plan:
    """Making one checks the options, before any table is read."""

    given: Mapping[str, Any]  # by flag
    seed: int
    threads: int | None
    kind: str = ""  # the estimator's name; by default, the first that takes the options
    fallback: str = ""  # why only the numbers are taken, if no option says so

    def __post_init__(self) -> None:
        given = self.given
        if "--isotropic" in given and "--factors" not in given:
            raise ValueError("--isotropic needs --factors.")
        self.counts = model_values.counts(given.get("-k"))
        self.types = model_values.types(given.get("--covariance"))
        exact = {"--format": "--format mat"} if given.get("--format") == "mat" else {}
        exact |= {} if given.get("--init", "kmeans") in METHODS else {"--init": "--init FILE"}
        exact |= {"-k": "a range for -k"} if len(self.counts or ()) > 1 else {}
        if given.get("--n-init") == 1 and "--init" in exact:
            exact["--n-init"] = "one start"
        self.flags = [*dict.fromkeys((_SAME | exact).get(flag, flag) for flag in given)]
        self.kind = self.kind or _kind(self.flags)
        if self.kind == "AutoencoderMixture":
            import_module("gaussmix.deep.training")  # says what to install
        self.estimator = getattr(gaussmix, self.kind)(random_state=self.seed, n_jobs=self.threads)
        values = {flag: given.get(flag) for flag in self.flags if flag in _PARAMETERS}
        values |= {"--student": model_values.dof(given.get("--dof", "auto")), "--hard": "hard"}
        values |= {"--prior": given.get("--prior-rows", True)}
        later = {"--covariance", "--covariates", "--response", "--kinds", "--init FILE", *_FIXED}
        self._set(**{_PARAMETERS[flag]: values[flag] for flag in {*self.flags} & {*values} - later})
        self._set(weight_type=given.get("--weight-type"))
        if "--init FILE" in self.flags:
            start = model_values.start(Path(given["--init"]), self.counts, self.types)
            self.counts, self.types = [len(start["means_init"])], [start["covariance_type"]]
            self._set(**start)
        if self.kind == "BayesianGaussianMixture":
            self.types = ["full"] if self.types == "auto" else self.types
            if len(self.types) > 1:
                raise ValueError("--bayesian compares no models: give one --covariance.")

    def _set(self, **options: Any) -> None:
        """Those that the estimator has, unless they are empty lists."""
        known = self.estimator.get_params()
        kept = (name for name, value in options.items() if name in known and np.size(value))
        self.estimator.set_params(**{name: options[name] for name in kept})

    def _first_not_for(self, kind: str) -> str:
        return next((flag for flag in self.flags if not _takes(kind, flag)), "")

    @property
    def notes(self) -> list[str]:
        """What the options imply, for the summary."""
        notes = [self.fallback] * bool(self.fallback)
        if self.kind in _OF_NUMBERS and "--numbers" not in self.flags:
            flag = self._first_not_for(_TABLE)
            what = "a plain Gaussian mixture" if flag == "--format mat" else "a mixture"
            notes.append(f"{flag} implies {what} of the numbers alone, as they are.")
        if self.kind in _MIXTURES - {_LINES} and "--merge" not in self.flags:
            flag = self._first_not_for(_GROUPS)
            notes.append(f"With {flag}, each cluster is one component.")
        return notes

    def read(
        self, opened: OpenTable, choosing: Choosing, roles: Mapping[str, str] = {}
    ) -> tuple[Any, Schema]:
        """The rows and their schema. The estimator gets the options by which they were read."""
        gaussian = sorted(_OF_A_GAUSSIAN & {*self.flags}) if self.kind == _TABLE else []
        rows, schema = opened.read(
            choosing,
            roles,
            rest="predictor" if self.kind == _LINES else "modelled",
            plain=self.kind in _OF_NUMBERS or "--numbers" in self.flags,
            projected=bool(gaussian) or self.kind in (_GROUPS, "AutoencoderMixture"),
            informing=self.kind == IMPUTER,
        )
        if schema.censored and (unfit := [f for f in ("--student", "--noise") if f in gaussian]):
            names = listed([column.name for column in schema.columns if column.censored])
            raise ValueError(f"{unfit[0]} does not work with censored cells, which {names} has.")
        if gaussian and not schema.continuous:
            if all(column.worded for column in schema.only("modelled").columns):
                raise ValueError(f"{gaussian[0]} needs a column of numbers, and there is none.")
            why = f"No column is a measurement, so {gaussian[0]} takes the numbers as they are."
            given = {**self.given, "--numbers": True}
            vars(self).update(vars(Plan(given, self.seed, self.threads, fallback=why)))
            return self.read(opened, choosing, roles)
        self._set(log_columns=opened.names(choosing.log, "--log"))
        self._set(covariates=schema.only("covariate").sources)
        self._set(response=next(iter(schema.only("response").names), []))
        self._set(missing=[*schema.missing], real=[*schema.real])
        self._set(kinds=choosing.kinds_of(opened.table) or [])
        self._set(**model_values.fixed(self.given, len(schema.positions("modelled"))))
        return rows, schema

    def fit(self, X: Any, weights: Any, labels: Array | None = None) -> tuple[Any, Any]:
        """The fitted model, and the selection that it won if there was one."""
        given = {"labels": labels, "checkpoint": self.given.get("--checkpoint")}
        extra: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        extra["sample_weight"], counts, types = weights, self.counts, self.types
        if self.kind not in _MIXTURES:
            asked = "auto" if not counts else counts if len(counts) > 1 else counts[0]
            self._set(n_clusters=asked, n_components=asked if counts else [])
            return self.estimator.fit(X, **extra), None
        least = 0 if labels is None else int(labels.max()) + 1
        if self.kind == "BayesianGaussianMixture":
            counts = counts or [max(least, _BAYESIAN_COMPONENTS)]
        if least and (counts := counts or [least])[0] < least:
            raise ValueError(f"--known names {least} classes; -k must be no less.")
        if len(counts or ()) == 1 and counts and (len(types) == 1 or self.kind == "FactorMixture"):
            self._set(n_components=counts[0], covariance_type=[] if types == "auto" else types[0])
            return self.estimator.fit(X, **extra), None
        options = self.estimator.get_params()
        matrices = (options.get("fixed_covariances") or {}).values()
        if types == "auto" and any(np.tril(matrix, -1).any() for matrix in matrices):
            types = [code for code in UNIT_FREE if code[2] != "I"]
        fixed = [c for name in options if name.startswith("fixed_") for c in options[name] or ()]
        tried = counts or (range(max(fixed) + 1, max(fixed) + 10) if any(fixed) else "auto")
        criterion = self.given.get("--criterion", "bic")
        selection = gaussmix.select(X, tried, types, criterion, estimator=self.estimator, **extra)
        return selection.best, selection
