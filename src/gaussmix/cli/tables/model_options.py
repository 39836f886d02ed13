"""The options of `gaussmix fit` that say which model to fit."""

from dataclasses import dataclass
from typing import Annotated, Literal

from cyclopts import Group, Parameter, validators

from gaussmix.cli.options import POSITIVE, USUAL, Usual

_NOT_NEGATIVE = Parameter(validator=validators.Number(gte=0))


@Parameter(name="*", show_default=False, group=Group("Choosing the model", sort_key=2))
@dataclass(frozen=True)
class Grid:
    """The models to compare."""

    components: Annotated[str | None, Parameter(name=["--components", "-k"], group=USUAL)] = None
    """The number of clusters or components, or those to try, as 2-8 or 2,4,6. By default it is
    found."""
    covariance: Usual[str | None] = None
    """Make each cluster one Gaussian: full, tied, diag, spherical, tied_diag, tied_spherical, an
    mclust code, several as a,b, auto or all."""
    criterion: Literal["bic", "aic", "icl", "cv"] | None = None
    """Rank mixtures by this, and make each component a cluster. cv is the held-out likelihood."""
    smoothing: float | None = None
    """The rows of prior in each component's categories, ratings and counts; by default, 1."""


@Parameter(name="*", show_default=False, group=Group("Other kinds of mixture", sort_key=3))
@dataclass(frozen=True)
class ModelKind:
    """What the components are."""

    student: bool = False
    """Student-t components, for heavy tails."""
    dof: str | None = None
    """Their degrees of freedom: a number, or shared. By default, one estimate for each."""
    noise: bool = False
    """Add a uniform component for outliers, which are labelled -1."""
    bayesian: bool = False
    """A variational mixture, which removes spare components. -k is the most (default 20)."""
    factors: int | None = None
    """A mixture of factor analysers with this many factors, for many columns."""
    isotropic: bool = False
    """Give the factor analysers one noise variance for all columns."""
    autoencoder: bool = False
    """A variational autoencoder with a mixture prior, for many columns. Needs the deep extra."""
    merge: bool = False
    """Join components into clusters, for skewed or curved groups."""
    merge_to: int | None = None
    """Join components into this many clusters."""
    hard: bool = False
    """Count each row only toward its likeliest component (classification EM)."""
    equal_weights: bool = False
    """Hold each weight at 1 / K."""


@Parameter(name="*", show_default=False, group=Group("Prior knowledge", sort_key=4))
@dataclass(frozen=True)
class Knowledge:
    """What is known beforehand."""

    known: str | None = None
    """A column with the class of some rows, and blank for the others."""
    fix_mean: tuple[str, ...] = ()
    """Hold a component's mean, as 0=1.5,20. Can be repeated."""
    fix_covariance: tuple[str, ...] = ()
    """Hold its covariance: one variance, one for each column, or the matrix row by row."""
    fix_weight: tuple[str, ...] = ()
    """Hold its weight, as 0=0.25."""
    prior: bool = False
    """Add a weak conjugate prior, for MAP estimates."""
    prior_rows: float | None = None
    """Add a conjugate prior that is worth this many rows."""


@Parameter(name="*", show_default=False, group=Group("Controlling EM", sort_key=4.5))
@dataclass(frozen=True)
class Steps:
    """How EM runs. By default, a search makes its own starts and stops."""

    n_init: Annotated[int | None, POSITIVE] = None
    """The number of starts."""
    init: str | None = None
    """The kind of start: kmeans, k-means++, random or random_from_data; or a model's file."""
    max_iter: Annotated[int | None, _NOT_NEGATIVE] = None
    """The most steps from one start."""
    tol: Annotated[float | None, _NOT_NEGATIVE] = None
    """Stop when a step gains less than this in the mean log-likelihood."""
    reg_covar: Annotated[float | None, _NOT_NEGATIVE] = None
    """The regularisation: a number to add to each variance."""
