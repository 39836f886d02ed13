"""`AutoencoderMixture`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from gaussmix.checks import Array, check_number
from gaussmix.columns.hints import Hints
from gaussmix.columns.sources import as_frame
from gaussmix.columns.writing import decode, recorded
from gaussmix.data.arrays import compact
from gaussmix.data.block import Block
from gaussmix.data.schema import Table
from gaussmix.estimators import options, reading
from gaussmix.estimators.clustering import MixtureClustering
from gaussmix.estimators.common import Reader
from gaussmix.estimators.inputs import open_inputs
from gaussmix.estimators.joined import JoinedMixture
from gaussmix.estimators.table import TableMixture
from gaussmix.fitting.dataset import Dataset
from gaussmix.fitting.em import Stop, climb
from gaussmix.fitting.result import Result
from gaussmix.fitting.view import one_hot
from gaussmix.grouping.neighbours import neighbour_edges
from gaussmix.grouping.projecting import find_projection
from gaussmix.model.fitted import Fitted
from gaussmix.model.state import State
from gaussmix.model.transforms.autoencoder import Autoencoder
from gaussmix.tabular.building import Builder

_TRAINED_ROWS, _TRAINED_CELLS = 100_000, 100_000_000
_INPUT_AXES, _GRAPH_AXES, _NEIGHBOURS = 64, 48, 10
_DRAWS = 8  # pairs of opposite ones, for the bound


def _graph(points: Array) -> sparse.csr_array:
    """Each row's shares of its neighbours, by their directions from the columns' minima."""
    points = points / np.linalg.norm(points, axis=1, keepdims=True).clip(1e-12)
    ends, weights = neighbour_edges(np.nan_to_num(points.astype(np.float32)), _NEIGHBOURS)
    return sparse.csr_array((weights / np.bincount(ends[0], weights)[ends[0]], tuple(ends)))


def _bound(coder: Autoencoder, fitted: Fitted[Any], clusters: Array, block: Block) -> Array:
    noise = np.random.default_rng(0).standard_normal((_DRAWS, coder.n_axes))
    wide = fitted.weights @ fitted.summary.spreads
    narrow, ratios = coder.forward(block := block.on_host()), []
    prior = replace(fitted, model=replace(fitted.model, transforms=fitted.model.transforms[1:]))
    for codes, rest in coder.draws(block, np.vstack([noise, -noise]), wide):
        narrow.rows[:, : coder.n_axes] = codes
        ratios.append(prior.log_density(replace(narrow)) + rest)
    return np.logaddexp.reduce(ratios) - np.log(len(ratios))


@dataclass(eq=False, repr=False)
class AutoencoderMixture(ClusterMixin, TransformerMixin, JoinedMixture, Reader):
    """A variational autoencoder whose codes are drawn from a Gaussian mixture, for wide tables.

    It starts from the groups of `MixtureClustering`, and keeps neighbouring rows in one component.
    Fitting needs the `deep` extra; a saved model does not.

    Parameters
    ----------
    n_components : int or "auto"
    n_latent : int
        The length of a code.
    device : str, optional
        A PyTorch device. By default, a CUDA GPU if there is one.
    kinds, missing, real, random_state, n_jobs, verbose
        As for `MixtureClustering`. Columns that are not continuous bypass the networks.

    Attributes
    ----------
    labels_ : (n,)
    weights_ : (K,)
    means_ : (K, n_latent)
        `inverse_transform` shows them as rows.
    mixture_ : TableMixture
    constants_ : dict
        The value of each column that never changed.
    lower_bounds_ : list of float
        Each round's mean bound, on the scaled columns.
    """

    n_components: Any = "auto"
    _: KW_ONLY
    n_latent: int = 10
    device: str | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Train on X, a frame, an array or a sparse matrix. Rows count alike."""
        from gaussmix.deep.training import on_threads, train

        if sample_weight is not None:
            raise ValueError("The autoencoder takes no weights.")
        check_number("n_components", self.n_components, 1, whole=True, auto=True)
        n_latent, shared = check_number("n_latent", self.n_latent, 1, whole=True), self.get_params()
        del shared["n_components"], shared["n_latent"], shared["device"]
        with self._fitting():
            table = reading.read_table(self, X, None, Hints.of(self, projected=True))
            if not (schema := table.schema).continuous or schema.censored:
                raise ValueError("The autoencoder needs columns of numbers, with no censored cell.")
            groups = MixtureClustering(self.n_components, **shared).fit(table)
            mixture, k = TableMixture(**shared).with_columns_of(self), groups.n_clusters_
            rows = reading.open_cells(groups, table.cells, X, None)
            with open_inputs(self, rows, options.DEFAULT_COUNTS) as inputs:
                data = inputs.data
                size = min(_TRAINED_ROWS, _TRAINED_CELLS // data.n_columns)
                block = _some_rows(data, size)
                linear = find_projection(schema, block[:20_000], data.seed, _INPUT_AXES)
                axes, values = linear.float32(block)
                first = groups.predict_proba(Table(schema, block.rows)).argmax(axis=1)
                seen = (axes - np.fmin.reduce(values) @ linear.basis)[:, :_GRAPH_AXES]
                graph, resp = _graph(seen), one_hot(first, k)
                with on_threads(data.threads):
                    nets = train(axes, values, graph, resp, n_latent, data.seed, self.device)
                kept = {field.name: getattr(linear, field.name) for field in fields(linear)}
                kept["noise"] = np.full(len(linear.noise), nets.noise)
                coder = Autoencoder(**kept, encoder=nets.encoder, decoder=nets.decoder)
                mixture.adopt(_fit_prior(coder, data, block, nets.resp, nets.spreads)).pinned()
            self.lower_bounds_, self.constants_ = nets.bounds, _constants(X, mixture.left_out_)
            self._hold(mixture, np.arange(k))
            if reading.in_memory(X):
                self.labels_ = self.predict(table)
        return self

    @property
    def _coder(self) -> Autoencoder:
        check_is_fitted(self)
        return self.mixture_.projection_

    def transform(self, X: Any) -> Array:
        """The mean of each row's code, of shape (n, n_latent)."""
        coder = self._coder
        return self._each_row(X, lambda _, __, block: coder.forward(block).rows[:, : coder.n_axes])

    def inverse_transform(self, codes: Any) -> Array:
        """The rows that codes stand for, as an array with all of X's columns.

        A constant column keeps its value. Any other that the networks do not model is NaN.
        """
        coder, codes = self._coder, np.atleast_2d(np.asarray(codes, float))
        if codes.shape[1] != coder.n_axes:
            raise ValueError(f"codes must have {coder.n_axes} columns; got {codes.shape[1]}.")
        narrow = np.full((len(codes), len(coder.narrow.columns)), np.nan)
        narrow[:, : coder.n_axes] = codes
        return self._with_constants(decode(coder.schema, coder.backward(narrow)), framed=False)

    def _with_constants(self, frame: pd.DataFrame, framed: bool) -> Any:
        frame = pd.concat([frame, pd.DataFrame(self.constants_, frame.index)], axis=1)
        names = [*map(str, getattr(self, "feature_names_in_", range(self.n_features_in_)))]
        if framed:
            return frame[[name for name in names if name in frame]]
        return frame.select_dtypes("number").reindex(columns=names).to_numpy(float, na_value=np.nan)

    def sample(self, n_samples: int = 1, component: int | None = None) -> tuple[Any, Array]:
        """Draw codes, from one component or from all. Return their rows and components."""
        schema, n = self._coder.schema, check_number("n_samples", n_samples, 1, whole=True)
        if component is None:
            frame, labels = self.mixture_.sample(n)
        elif check_number("component", component, 0, whole=True) < self.n_clusters_:
            labels = np.full(n, component)
            cells = self.mixture_.fitted_.draw_from(labels, self.mixture_.generator)
            frame = decode(schema, recorded(schema, cells))
        else:
            raise ValueError(f"component must be below {self.n_clusters_}.")
        return self._with_constants(frame, hasattr(self, "feature_names_in_")), labels

    def score_samples(self, X: Any) -> Array:
        """The importance-weighted lower bound on each row's log density, from 16 fixed draws."""
        return self._each_row(X, partial(_bound, self._coder))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The rows' mean bound."""
        return float(np.average(self.score_samples(X), weights=sample_weight))

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"constants": self.constants_}

    def restore(self, state: State) -> Self:
        mixture = TableMixture.from_document(state.group("mixture"))
        if not isinstance(mixture.projection_, Autoencoder):
            raise ValueError("the networks are missing")
        saved = state.group("constants")
        self.constants_ = {name: saved.number(name) for name in saved.fields}
        return self._hold(mixture, np.arange(mixture.n_components_))


def _constants(X: Any, left_out: Mapping[str, str]) -> dict[str, float]:
    if isinstance(X, Table) or not reading.in_memory(X):
        return {}
    head = as_frame(X[:1].toarray() if sparse.issparse(X) else X[:1000]).rename(columns=str)
    names = [name for name, why in left_out.items() if why == "constant"]
    return head[names].select_dtypes("number").max().dropna().astype(float).to_dict()


def _some_rows(data: Dataset, size: int) -> Block:
    """About so many of the rows, shuffled."""
    step = -(-int(data.total) // size)
    rows = compact(
        np.concatenate(data.rows.map(lambda block: [np.array(block.on_host().rows[::step])]))
    )
    np.random.default_rng(data.seed).shuffle(rows)
    return Block(rows, gaps=bool(np.isnan(rows).any()))


def _fit_prior(
    coder: Autoencoder, data: Dataset, block: Block, resp: Array, spreads: Array
) -> Result[Any]:
    """The networks, with components fitted to a drawn code for each row."""
    builder = Builder.on_axes(coder)
    k, steps = resp.shape[1], range(0, len(block), 5000)
    narrow = Block.concat([coder.forward(block[i : i + 5000]) for i in steps])
    noise = np.random.default_rng(data.seed).normal(0, spreads, (len(narrow), len(spreads)))
    narrow.rows[:, : len(spreads)] += noise
    own = Dataset(narrow, narrow.rows.shape[1], narrow.total, k, data.seed, gaps=narrow.gaps)
    model = builder.models_of(own)(k, "VVV")
    rows = model.forward(narrow)
    start = model.start(rows, resp[:, np.argsort(-resp.sum(axis=0), kind="stable")])
    end = climb(model, rows, start, Stop(0, 0.0, plain=True))
    model = replace(model, transforms=(coder, *model.transforms))
    end = replace(end, converged=True)
    return builder.kept(Result.of(model, data, end, renumber=False, sampled=True))
