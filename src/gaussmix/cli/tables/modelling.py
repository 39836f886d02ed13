"""From the command's options to a fitted model."""

import re
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

import gaussmix
from gaussmix.checks import Array
from gaussmix.cli.tables.model_options import Grid, Knowledge, ModelKind
from gaussmix.cli.tables.options import Choosing
from gaussmix.cli.tables.table_files import OpenTable
from gaussmix.data.schema import Schema
from gaussmix.limits import TABLE_COMPONENTS
from gaussmix.model.parts.structures import CODES, NAMES, UNIT_FREE
from gaussmix.selection import of_ensemble

_BAYESIAN_COMPONENTS = 20
# The flag behind each option that only some estimators take.
_FLAGS = {
    "noise": "--noise",
    "assignment": "--hard",
    "equal_weights": "--equal-weights",
    "prior": "--prior",
    "fixed_means": "--fix-mean",
    "fixed_covariances": "--fix-covariance",
    "fixed_weights": "--fix-weight",
    "log_columns": "--log",
    "device": "--device",
    "isotropic": "--isotropic",
    "dof": "--dof",
    "covariance_type": "--covariance",
    "smoothing": "--smoothing",
    "covariates": "--covariates",
}


def parse_counts(text: str | None) -> list[int] | None:
    if text is None or text == "auto":
        return None
    counts: set[int] = set()
    for part in text.split(","):
        ends = re.fullmatch(r"\s*(\d{1,9})(?:\s*(?:-|:|\.\.)\s*(\d{1,9}))?\s*", part)
        if not ends or not 1 <= int(ends[1]) <= int(ends[2] or ends[1]) <= TABLE_COMPONENTS:
            raise ValueError(
                f"-k takes a number from 1 to {TABLE_COMPONENTS:,}, a range such as 2-8, or a "
                f"list such as 2,4,6; got {text!r:.40}."
            )
        counts |= {*range(int(ends[1]), int(ends[2] or ends[1]) + 1)}
    return sorted(counts)


def parse_types(text: str | None) -> str | list[str]:
    if text is None or text in ("auto", "all"):
        return text or "auto"
    known = {name.lower(): name for name in (*NAMES, *CODES)} | {"diagonal": "diag"}
    words = text.lower().replace("-", "_").replace(" ", "").split(",")
    if not {*words} <= {*known}:
        choices = ", ".join([*NAMES, *CODES])
        raise ValueError(f"--covariance takes {choices}, auto or all; got {text!r:.40}.")
    return [known[word] for word in words]


def _fixed(given: tuple[str, ...], flag: str, sizes: list[int]) -> dict[int, Array]:
    found = {}
    for text in given:
        component, _, numbers = text.partition("=")
        try:
            found[int(component)] = values = np.array(numbers.split(","), float)
        except ValueError:
            raise ValueError(
                f"{flag} takes a component and numbers, as 0=1.5; got {text!r}."
            ) from None
        if len(values) not in sizes:
            need = " or ".join(map(str, sorted({*sizes})))
            raise ValueError(f"{flag} {text:.40} gives {len(values)} numbers; it needs {need}.")
    return found


def fixed_options(knowledge: Knowledge, d: int) -> dict[str, Any]:
    spreads = _fixed(knowledge.fix_covariance, "--fix-covariance", [1, d, d * d])
    weights = _fixed(knowledge.fix_weight, "--fix-weight", [1])
    return {
        "fixed_means": _fixed(knowledge.fix_mean, "--fix-mean", [d]),
        "fixed_covariances": {
            c: given.reshape(d, d) if len(given) == d * d else given * np.eye(d)
            for c, given in spreads.items()
        },
        "fixed_weights": {c: float(given[0]) for c, given in weights.items()},
    }


def known_labels(classes: list[str], codes: Array) -> tuple[Array, list[str]]:
    """Each row's component, or -1, and the classes' names. Numbers from 0 keep their value."""
    names = [name for name in classes if name != "-1"]
    if not names:
        raise ValueError("--known: that column is blank.")
    if numeric := all(name.isdecimal() and len(name) < 5 for name in names):
        order = [str(number) for number in range(max(map(int, names)) + 1)]
    if not numeric or "0" not in names or not {*names} <= {*order}:
        order = sorted(names, key=lambda name: name.zfill(20) if name.isdecimal() else name)
    places = {name: place for place, name in enumerate(order)}
    return np.array([*(places.get(name, -1) for name in classes), -1])[codes], order


@dataclass
class Plan:
    """An unfitted estimator, and the models of its kind to compare."""

    estimator: Any
    flag: str  # what chose the kind
    counts: list[int] | None
    types: str | list[str]
    criterion: str

    @property
    def any_kind(self) -> bool:
        """Whether the estimator takes columns of any kind, and not only numbers."""
        return "kinds" in self.estimator.get_params()

    @property
    def finds_groups(self) -> bool:
        return bool({"n_clusters", "n_latent"} & self.estimator.get_params().keys())

    @property
    def needs(self) -> dict[str, Any]:
        """What its columns must be, as `Hints` has it."""
        return {"plain": not self.any_kind, "projected": self.finds_groups}

    def set_reading(self, opened: OpenTable, choosing: Choosing, schema: Schema) -> None:
        """Give the estimator the options by which the table was read, so that its file has them."""
        self.set(log_columns=opened.names(choosing.log, "--log"))
        self.set(covariates=schema.only("covariate").sources)
        self.set(response=next(iter(schema.only("response").names), None))
        if self.any_kind:
            self.set(kinds=choosing.kinds_of(opened.table))
            self.set(missing=[*schema.missing], real=[*schema.real])

    def set(self, **options: Any) -> None:
        """Take the options that are given, and refuse by name those of another kind of model."""
        for name, value in options.items():
            if value is None or value is False or (isinstance(value, dict | list) and not value):
                continue
            if name not in self.estimator.get_params():
                raise ValueError(f"{_FLAGS[name]} does not work with {self.flag}.")
            self.estimator.set_params(**{name: value})

    def fit(
        self, X: Any, weights: Any, labels: Array | None = None, checkpoint: Path | None = None
    ) -> tuple[Any, Any]:
        """The fitted model, and the selection that it won if there was one."""
        given = {"labels": labels, "checkpoint": checkpoint}
        extra: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
        if self.flag == "--autoencoder":
            if checkpoint:
                raise ValueError("--checkpoint does not work with --autoencoder.")
            self.set(n_components=self.counts[0] if self.counts else None)
            return self.estimator.fit(X, sample_weight=weights), None
        if self.finds_groups:
            asked: list[Any] = self.counts or ["auto"]
            self.estimator.set_params(n_clusters=asked if len(asked) > 1 else asked[0])
            return self.estimator.fit(X, sample_weight=weights, **extra), of_ensemble(
                self.estimator
            )
        if labels is not None:
            least = int(labels.max()) + 1
            usual = max(least, _BAYESIAN_COMPONENTS) if self.flag == "--bayesian" else least
            if (counts := self.counts or [usual])[0] < least or len(counts) > 1:
                raise ValueError(f"--known names {least} classes; -k must be one number, no less.")
            self.counts = counts
        if self.flag == "--bayesian":
            self.counts = self.counts or [_BAYESIAN_COMPONENTS]
            self.types = ["full"] if self.types == "auto" else self.types
            if len(self.counts) > 1 or len(self.types) > 1:
                raise ValueError("--bayesian compares no models: give one -k and one --covariance.")
        counts = self.counts or []
        if len(counts) == 1 and (len(self.types) == 1 or self.flag == "--factors"):
            self.set(n_components=counts[0], covariance_type=self.types != "auto" and self.types[0])
            return self.estimator.fit(X, sample_weight=weights, **extra), None
        types = self.types
        if types == "auto" and self._correlated():
            types = [code for code in UNIT_FREE if code[2] != "I"]
        tried = counts or ("auto" if (fewest := self._fewest()) == 1 else range(fewest, fewest + 9))
        extra |= {"sample_weight": weights, "estimator": self.estimator}
        selection = gaussmix.select(X, tried, types, self.criterion, **extra)
        return selection.best, selection

    def _correlated(self) -> bool:
        """Whether a fixed covariance rules out the diagonal structures."""
        fixed = (self.estimator.get_params().get("fixed_covariances") or {}).values()
        return any(np.tril(matrix, -1).any() for matrix in fixed)

    def _fewest(self) -> int:
        options = self.estimator.get_params()
        fixed = [options.get(name) or {} for name in _FLAGS if name.startswith("fixed_")]
        return max((c + 1 for each in fixed for c in each), default=1)


def _dof(text: str | None) -> str | float | None:
    try:
        return text if text in (None, "auto", "shared") else float(text or "")
    except ValueError:
        raise ValueError(f"--dof takes a number, auto or shared; got {text!r:.40}.") from None


def _gaussian_flag(grid: Grid, kind: ModelKind, knowledge: Knowledge) -> str | None:
    """The first option that names a Gaussian model of the numeric columns, if any does."""
    given = asdict(kind) | asdict(knowledge) | {"known": None, "covariance": grid.covariance}
    named = (
        name for name, value in given.items() if value not in (None, ()) and value is not False
    )
    return next((f"--{name.replace('_', '-')}" for name in named), None)


def _check_autoencoder(grid: Grid, kind: ModelKind, knowledge: Knowledge) -> None:
    others = {"--criterion": grid.criterion, "--known": knowledge.known}
    others["a range for -k"] = "yes" if len(parse_counts(grid.components) or []) > 1 else None
    other = _gaussian_flag(grid, replace(kind, autoencoder=False), knowledge)
    if other := other or next((flag for flag, given in others.items() if given), None):
        raise ValueError(f"--autoencoder does not work with {other}.")
    import_module("gaussmix.deep.training")  # says what to install, before any table is read


def plan(
    grid: Grid,
    kind: ModelKind,
    knowledge: Knowledge,
    seed: int,
    threads: int | None,
    numeric: str | None = None,
    groups: bool = False,
    regression: bool = False,
) -> Plan:
    """Check the options, before any table is read. `numeric` is another that needs Gaussians.

    With `groups`, the default is to find those, and otherwise to fit a density.
    """
    kinds = {
        "--student": kind.student or kind.dof is not None,
        "--bayesian": kind.bayesian,
        "--factors": kind.factors is not None,
        "--autoencoder": kind.autoencoder,
        "--response": regression,
    }
    asked = [flag for flag, wanted in kinds.items() if wanted]
    if len(asked) > 1:
        raise ValueError(f"{asked[0]} does not work with {asked[1]}.")
    if kind.isotropic and kind.factors is None:
        raise ValueError("--isotropic needs --factors.")
    if kind.factors is not None and grid.covariance is not None:
        raise ValueError("--covariance does not work with --factors.")
    if regression and (other := _gaussian_flag(grid, kind, knowledge) or numeric):
        raise ValueError(f"--response does not work with {other}.")
    if kind.autoencoder:
        _check_autoencoder(grid, kind, knowledge)
    flag = asked[0] if asked else _gaussian_flag(grid, kind, knowledge) or numeric or "the default"
    groups = groups and grid.criterion is None and knowledge.known is None
    estimator = {
        "--student": lambda: gaussmix.StudentMixture(),
        "--bayesian": lambda: gaussmix.BayesianGaussianMixture(),
        "--factors": lambda: gaussmix.FactorMixture(n_factors=kind.factors or 0),
        "--autoencoder": lambda: gaussmix.AutoencoderMixture(),
        "--response": lambda: gaussmix.RegressionMixture(),
        "the default": lambda: gaussmix.MixtureClustering() if groups else gaussmix.TableMixture(),
    }.get(flag, lambda: gaussmix.GaussianMixture())()
    counts, types = parse_counts(grid.components), parse_types(grid.covariance)
    result = Plan(estimator, flag, counts, types, grid.criterion or "bic")
    result.set(
        random_state=seed,
        n_jobs=threads,
        smoothing=grid.smoothing,
        dof=_dof(kind.dof),
        noise=kind.noise,
        isotropic=kind.isotropic,
        assignment="hard" if kind.hard else None,
        equal_weights=kind.equal_weights,
        prior=knowledge.prior if knowledge.prior_rows is None else knowledge.prior_rows,
    )
    return result
