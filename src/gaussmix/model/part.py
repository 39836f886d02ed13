"""`Part`: a family of distributions for some of the columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import numpy as np

from gaussmix.checks import Array
from gaussmix.data.block import Block
from gaussmix.kernels.em_pass import COUNT
from gaussmix.model.floor import Floor
from gaussmix.model.state import State
from gaussmix.model.stats import Components, Stats
from gaussmix.model.summary import Summary


class PartParams(Protocol):
    """A NamedTuple of float64 arrays, each of which is empty or has a row for each component."""

    @property
    def means(self) -> Array:
        """(K, d). Components are sorted and told apart by these."""

    def __iter__(self) -> Iterator[Array]: ...


P = TypeVar("P", bound=PartParams)


@dataclass(frozen=True)
class Part(ABC, Generic[P]):
    """A part holds its settings, and never its parameters, so every method is pure.

    A new part writes the abstract methods. The others have defaults, which only make a fit
    slower or less informed. `resp` is always responsibilities of shape (n, K), and `sums` is
    the total of `stats` over all blocks.
    """

    # Traits. A part sets them, or makes them properties if they depend on its settings.
    code: ClassVar[Any] = ""  # a short name for its constraints, which also seeds the search
    pinned: ClassVar[Any] = ()  # the components with fixed values, whose numbers mean something
    has_prior: ClassVar[Any] = False
    floored: ClassVar[Any] = True  # it guards against tied values, unless the caller turns that off
    unit_free: ClassVar[Any] = True  # rescaling a column keeps a mixture within the family
    heavy_tailed: ClassVar[Any] = False  # starts should leave out rows that are far from all others
    pools_scatter: ClassVar[Any] = False  # its M-step needs only the total of the second moments
    starts_on_device: ClassVar[Any] = False  # `start` takes tensors
    compiles: ClassVar[Any] = False  # it has a `compiled_step`
    wraps_step: ClassVar[Any] = False  # that step can also run the one of a part `before` it

    @classmethod
    @abstractmethod
    def suited_to(cls, block: Block) -> Self:
        """The part with its default settings, for rows like these."""

    # What EM needs.

    @abstractmethod
    def log_density(self, params: P, block: Block) -> Array:
        """Of each row's observed cells under each component, of shape (n, K)."""

    @abstractmethod
    def stats(self, params: P, block: Block, resp: Array) -> Array:
        """Sums that add over blocks, with a row for each component that starts with its count."""

    @abstractmethod
    def n_stats(self, params: P) -> int:
        """The length of such a row."""

    @abstractmethod
    def maximize(self, params: P, sums: Array) -> P:
        """The M-step."""

    @abstractmethod
    def start(self, block: Block, resp: Array) -> tuple[P, Array]:
        """Parameters and `sizes` from responsibilities alone."""

    @abstractmethod
    def penalty(self, params: P, sums: Array) -> float:
        """The log-likelihood that the parameters owe to small samples and to tied values."""

    @abstractmethod
    def units(self, params: P) -> P:
        """A natural size for each parameter, so that acceleration ignores the data's units."""

    @abstractmethod
    def cost(self, k: int, d: int) -> float:
        """About how many multiply-adds a pass spends on a row."""

    @abstractmethod
    def n_parameters(self, k: int, d: int) -> int: ...

    def sizes(self, sums: Array) -> Array:
        """The rows that `maximize` credits to each component."""
        return sums[:, COUNT]

    def log_prior(self, params: P) -> float:
        """What a prior adds to the objective."""
        return 0.0

    # What `partial_fit` needs, to carry sums from one step to the next.

    def recentred(self, sums: Array, before: P, after: P) -> Array:
        """Sums that were taken under `before`, as `maximize` expects them under `after`."""
        return sums

    def typical_stats(self, params: P) -> Array:
        """The expected `stats` of one row from each component."""
        raise NotImplementedError

    # What a fitted model needs.

    @abstractmethod
    def distances(self, params: P, block: Block) -> Array:
        """Squared Mahalanobis distances, of shape (n, K)."""

    @abstractmethod
    def complete(self, params: P, c: int, rows: Array, rng: np.random.Generator | None) -> Array:
        """Fill NaN with component c's conditional means, or with draws if there is an `rng`."""

    def known_cells(self, params: P, c: int, block: Block) -> Array:
        """The rows as `complete` takes them: a censored cell has its mean in component c."""
        return block.rows

    def typical(self, params: P, means: Array, resp: Array) -> Array:
        """The best possible guess at cells that have these conditional means."""
        return means

    def draw(self, params: P, c: int, n: int, rng: np.random.Generator) -> Array:
        return self.complete(params, c, np.full((n, params.means.shape[1]), np.nan), rng)

    @abstractmethod
    def summary(self, params: P) -> Summary: ...

    @abstractmethod
    def to_state(self, params: P) -> dict[str, Any]:
        """The part's fields in a model file."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: State) -> tuple["Part[P]", P]:
        """The reverse of `to_state`."""

    def frozen(self, params: P, counts: Array | None) -> tuple["Part[P]", P]:
        """The part that predicts new rows, if that is not the one that EM climbs.

        `counts` are the components' rows, if the gate keeps them.
        """
        return self, params

    def with_errors(self) -> Self:
        """The part for rows that come with known errors."""
        raise ValueError("Only a GaussianMixture takes errors.")

    def grid_excess(self, params: P, weights: Array, floor: Floor) -> float:
        """See `model.floor.grid_excess`."""
        return 0.0

    # Quicker routes, for a part that is alone in its model.

    def components(self, params: P, log_weights: Array) -> Components | None:
        """The part as the fused kernel takes it, if its density and `stats` are the kernel's."""
        return None

    def expect_alone(self, params: P, log_weights: Array, block: Block) -> Stats | None:
        """`Model.expect` in one pass, if the part has a kernel of its own for that."""
        return None

    def compiled_step(self, block: Block, k: int, task: int, equal: bool, before: Any) -> Any:
        raise NotImplementedError

    # What guides the search.

    def misfit(self, block: Block, resp: Array) -> Array | float:
        """How badly each group of a partition suits each component's fixed values: (K, K)."""
        return 0.0

    def with_shared_covariance(self) -> Self | None:
        """The part with fewer optima that first settles half of the starts, if there is one."""
        return None

    def nests(self, other: Self) -> bool:
        """Whether every mixture of the other part is one of this."""
        return self.code == other.code

    def least_rows(self, k: int, d: int) -> int:
        """The rows without which k components are not worth comparing with other models."""
        return 2 * k if k > 1 else 0

    def floor_cost(self, k: int, d: int) -> float:
        """The multiply-adds that an M-step spends where columns lie on a grid."""
        return 0.0

    def separation(self, params: P, weights: Array, rows: float) -> float:
        """The term of the penalty that prefers well-separated components."""
        return 0.0

    def at_a_point(self, block: Block) -> Array:
        """Marks the rows onto which a component could narrow, to gain without bound."""
        return np.asarray(~np.isnan(block.rows).all(axis=1))

    def tie_penalty(self, block: Block, resp: Array) -> float:
        """What a partition's groups would gain from tied values if each had its own spread."""
        return 0.0
