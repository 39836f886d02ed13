"""Fit the weights of the score by which `MixtureClustering` chooses a partition.

    python training/fit_score.py [--tables 1560] [--real FOLDER ...] [--cache FILE] [--write]

Each folder holds CSV files with reference groups in `label`, `label2` and so on, or npz files with
`X` and `label`. Their scores are printed by cross-validation over tables. The simulated tables'
are for weights that were fitted to the other folds too.
"""

import argparse
import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import simulator
from joblib import Parallel, delayed
from scipy.optimize import minimize
from sklearn.metrics.cluster import contingency_matrix

from gaussmix import MixtureClustering
from gaussmix.columns.hints import Hints
from gaussmix.data.block import Block
from gaussmix.estimators.reading import read_table
from gaussmix.fitting.agreement import rand_index
from gaussmix.fitting.dataset import Dataset
from gaussmix.grouping import score
from gaussmix.grouping.candidates import numbered
from gaussmix.grouping.evidence import Evidence
from gaussmix.grouping.measures import Field
from gaussmix.grouping.prepared import Prepared
from gaussmix.tabular.building import latent_classes

REAL_SHARE, NO_GROUPS = 0.55, 3  # of all the weight; and that of a table with no groups
RECOVERABLE = 0.6  # a simulated table whose best candidate has a lower Rand index teaches nothing
FOLDS, SEEDS, RESAMPLES = 5, 3, 30


def measure(kind, name, frame, truths, seed=0):
    """A table's candidates, each with its Rand index against the best of the references."""
    warnings.simplefilter("ignore")
    truths, reader = np.reshape(truths, (len(frame), -1)), MixtureClustering()
    schema, cells = read_table(reader, frame, None, Hints.of(reader, projected=True))
    block = Block(np.asarray(cells, float), gaps=np.isnan(cells).any(), extras={"truth": truths})
    k = int(truths[:, 0].max()) + 1
    prepared = Prepared.of(
        schema, Dataset(block, cells.shape[1], len(cells), 9, seed, gaps=block.gaps), k
    )
    field = Field(Evidence.of(prepared.points, latent_classes(prepared.points), k, seed), k, seed)
    partitions, each = [field.partitions[place] for place in field.table.place], []
    for truth in prepared.block.extras["truth"].T:
        each.append([compare(truth[truth >= 0], labels[truth >= 0]) for labels in partitions])
    index, worst = np.max(each, axis=0).T
    table = field.table.assign(index=index, worst=worst)
    return {"kind": kind, "name": name, "k": k, "table": table, "likeness": field.likeness}


def compare(truth, labels):
    """The adjusted Rand index, and the Jaccard index of the group that is matched worst."""
    shared = contingency_matrix(truth, labels)
    jaccard = shared / (shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared)
    worst = min(jaccard.max(axis=0).min(), jaccard.max(axis=1).min())
    index = rand_index(numbered(truth), labels, np.ones(len(truth)))
    return (index, worst) if len(shared) > 1 else (float(worst == 1),) * 2


def simulated(number):
    kind, frame, truth = simulator.draw(number)
    return measure(kind, str(number), frame, truth) | {"real": False}


def real(path, seed):
    if path.suffix == ".npz":
        with np.load(path) as file:
            frame, truths = file["X"][:20_000], pd.factorize(file["label"][:20_000])[0]
    else:
        frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
        names = frame.filter(regex=r"^label\d*$")
        truths = np.column_stack([pd.factorize(frame.pop(name))[0] for name in names])
    return measure(path.parent.name, path.stem, frame, truths, seed) | {"real": True}


def questions(measured):
    """Each table with K unknown and, if it has groups, with K given."""
    rows = []
    for each in measured:
        table = each["table"]
        worth = table["index"] if each["real"] else 0.7 * table["index"] + 0.3 * table.worst
        for asked, own in ("auto", table.k > 0), ("given", table.k == each["k"]):
            if each["k"] == 1 and asked == "given":
                continue
            if own.any() and (each["real"] or table["index"].max() > RECOVERABLE):
                regret = (worth[own].max() - worth[own]).to_numpy()
                utility = (np.exp(-regret / 0.04) + (1 - 2 * regret).clip(0)) / 2
                asked = "none" if each["k"] == 1 else asked
                rows.append(each | {"asked": asked, "own": own.to_numpy(), "utility": utility})
    found = pd.DataFrame(rows)
    found["terms"] = [score.terms(q.table).to_numpy()[q.own] for q in found.itertuples()]
    # A suite's weight grows as the cube root of its size, so that a small one still counts.
    weights = np.where(found.real, found.kind.map(found.kind.value_counts()) ** (-2 / 3), 1.0)
    weights *= np.where(found.asked == "none", NO_GROUPS, 1)
    shares = np.where(found.real, REAL_SHARE, 1 - REAL_SHARE)
    found["weight"] = shares * weights / pd.Series(weights).groupby(found.real).transform("sum")
    return found


def fit(asked):
    """The weights of a conditional logit that make the nearly best candidates likeliest."""
    terms, utility = np.vstack(asked.terms), np.hstack(asked.utility)
    sizes, scales, weights = (
        asked.utility.map(len),
        terms.std(axis=0) + 1e-9,
        asked.weight.to_numpy(),
    )
    firsts, owners = np.cumsum([0, *sizes[:-1]]), np.arange(len(sizes)).repeat(sizes)
    terms = terms / scales

    def loss(coefficients):
        scores = terms @ coefficients
        odds = np.exp(scores - np.maximum.reduceat(scores, firsts)[owners])
        odds /= np.add.reduceat(odds, firsts)[owners]
        expected = np.add.reduceat(odds * utility, firsts)
        floored = expected + 0.15  # a table that no weights get right must not pull hard on them
        slopes = (weights / floored)[owners] * odds * (expected[owners] - utility)
        ridge = 2e-4 * coefficients
        return ridge @ coefficients - weights @ np.log(floored), slopes @ terms + 2 * ridge

    return minimize(loss, np.zeros(len(scales)), jac=True, method="L-BFGS-B").x / scales


def bagged(asked):
    """The mean fit over Bayesian bootstraps of the tables, so that no few tables sway it."""
    tables = pd.factorize(asked.name)[0]
    draws = np.random.default_rng(0).exponential(size=(RESAMPLES, tables.max() + 1))
    return np.mean([fit(asked.assign(weight=asked.weight * own[tables])) for own in draws], axis=0)


def outcome(question, weights):
    """A real table's Rand index. For a simulated one, whether the groups are the true ones."""
    own, table = question.own, question.table[question.own]
    likeness = question.likeness[np.ix_(own, own)]
    picked = table.iloc[score.safest(question.terms @ weights, likeness, table)[0]]
    if question.real:
        return picked["index"]
    close = picked["index"] >= min(0.85, table["index"].max() - 0.08)
    return close and picked.k == question.k and picked.worst > 0.3


def cross_validated(asked):
    folds = np.random.default_rng(0).permutation(len(asked))[pd.factorize(asked.name)[0]] % FOLDS
    weights = [bagged(asked[folds != fold]) for fold in range(FOLDS)]
    each = zip(asked.itertuples(), folds, strict=True)
    return np.array([outcome(question, weights[fold]) for question, fold in each], float)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1705, help="how many to simulate")
    parser.add_argument("--real", type=Path, nargs="*", default=[], metavar="FOLDER")
    parser.add_argument("--cache", type=Path, help="keeps the measures, for trying other terms")
    parser.add_argument("--write", action="store_true", help="replace the library's weights")
    args = parser.parse_args()
    if args.cache and args.cache.exists():
        measured = pickle.loads(args.cache.read_bytes())
    else:
        paths = [path for own in args.real for path in sorted(own.glob("*.[cn][sp][vz]"))]
        jobs = [delayed(real)(path, seed) for path in paths for seed in range(SEEDS)]
        measured = Parallel(-1)([*jobs, *map(delayed(simulated), range(args.tables))])
        if args.cache:
            args.cache.write_bytes(pickle.dumps(measured))
    asked = questions(measured)
    scores = asked.assign(score=cross_validated(asked))
    print(scores.pivot_table("score", ["real", "kind"], "asked").round(3).to_string(na_rep=""))
    weights = dict(
        zip(score.terms(measured[0]["table"]), bagged(asked).round(3).tolist(), strict=True)
    )
    print(text := json.dumps(weights, indent=2))
    if args.write:
        score.WEIGHTS.write_text(text + "\n")


if __name__ == "__main__":
    main()
