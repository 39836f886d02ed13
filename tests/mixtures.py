"""Synthetic tables, and slow but plain answers to compare with."""

import json
import random
from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.metrics import adjusted_rand_score

CORNERS = np.array([[0.0, 0.0], [5.0, 10.0], [11.0, 2.0]])
KINDS = ("full", "tied", "diag", "spherical")


def groups(centres=CORNERS, sizes=150, widths=1.0, seed=0):
    """Shuffled Gaussian groups, and their labels."""
    rng, centres = np.random.default_rng(seed), np.asarray(centres, float)
    labels = rng.permutation(np.repeat(np.arange(len(centres)), sizes))
    noise = rng.normal(size=centres[labels].shape)
    return centres[labels] + np.broadcast_to(widths, centres.shape)[labels] * noise, labels


def agreement(model, X, labels):
    return adjusted_rand_score(labels, model.predict(X))


def random_covariances(k, d, rng):
    roots = rng.normal(size=(k, d, d)) / np.sqrt(4 * d) + np.eye(d)
    return roots @ roots.mT + 0.1 * np.eye(d)


def with_holes(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def log_joints(X, weights, means, covariances, dof=None):
    """Log weighted densities of each row's observed cells, by SciPy."""
    out, seen = np.tile(np.log(weights), (len(X), 1)), ~np.isnan(X)
    for pattern in np.unique(seen[seen.any(axis=1)], axis=0):
        rows = (seen == pattern).all(axis=1)
        for c, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
            own = mean[pattern], covariance[pattern][:, pattern]
            law = multivariate_normal(*own) if dof is None else multivariate_t(*own, df=dof[c])
            out[rows, c] += law.logpdf(X[rows][:, pattern])
    return out


def log_densities(X, *parameters):
    return logsumexp(log_joints(X, *parameters), axis=1)


# What a field of a model file is replaced with, to damage it.
_DAMAGE = [None, True, -1, 0, 10**400, 1e308, float("nan"), "x", [], [[]], {}, [1, [2]], {"a": 1}]


def _places(node, path=()):
    """The paths to a document's fields, and to the first item of each list."""
    yield path
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(min(len(node), 1)):
            yield from _places(node[key], (*path, key))


def damaged_copies(source, path):
    """Write a model file to `path` 60 times, each with one field damaged, and yield the damage."""
    text = source.read_text()
    cases = list(product(list(_places(json.loads(text)))[1:], _DAMAGE))
    for (*parents, last), value in random.Random(0).sample(cases, 60):
        document = node = json.loads(text)
        for key in parents:
            node = node[key]
        node[last] = value
        path.write_text(json.dumps(document))
        yield f"{parents}, {last}: {value}"
