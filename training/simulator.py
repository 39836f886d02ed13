"""Simulated tables with known groups, or with none, on which the score's weights are fitted.

`draw(number)` gives a frame and each row's group, where -1 marks a row that is not scored.
When the default goes wrong on some kind of table, add that kind here and fit the weights again.
"""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree


def between(rng, low, high):
    """A whole number, uniform on the log scale."""
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


def memberships(rng, k, fewest=40, most=3000):
    """Equal or unequal groups, of which one may be rare."""
    n = between(rng, max(fewest, 20 * k), max(most, 60 * k))
    shares = rng.dirichlet(np.full(k, rng.choice([1.5, 5, 100]))) + 0.1 / k
    if k > 1 and rng.random() < 0.15:
        shares[0] = rng.uniform(0.005, 0.06)
    sizes = np.maximum(n * shares / shares.sum(), 15).astype(int)
    return rng.permutation(np.arange(k).repeat(sizes))


def how_many(rng):
    return int(rng.choice([2, 2, 2, 3, 3, 3, 4, 4, 5, 6, 7, 9]))


def noise(rng, n, d, form):
    """Rows of one group with one mode, and a spread of about 1."""
    if form == "heavy":
        dof = rng.uniform(2.5, 7)
        return 0.8 * rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(dof, (n, 1)) / dof)
    if form == "skewed":
        shapes = rng.uniform(1, 6, d)
        return (rng.gamma(shapes, size=(n, d)) - shapes) / shapes**0.5 * rng.choice([1, 1, -1], d)
    if form == "flat":
        return rng.uniform(-1.73, 1.73, (n, d))
    rows = rng.normal(size=(n, d))
    if form == "curved" and d > 1:
        rows[:, 1] = 0.6 * rows[:, 1] + rng.uniform(0.3, 0.7) * (rows[:, 0] ** 2 - 1)
    return rows


FORMS = ["normal", "heavy", "skewed", "flat", "curved"]


def mixing(rng, d):
    """What makes independent columns go together, by none or a few common factors."""
    factors = rng.normal(rng.choice([0, 1]), 1, (rng.integers(3), d)) * rng.uniform(0.3, 1.3)
    return np.linalg.cholesky(np.eye(d) + factors.T @ factors).T


def ellipsoids(rng, truth, d, apart, form):
    """Groups whose closest two lie so many standard deviations apart."""
    k, common = truth.max() + 1, mixing(rng, d)
    unlike = rng.choice([0.0, 0.15, 0.4])
    turns = np.eye(d) + rng.normal(0, unlike / d**0.5, (k, d, d))
    roots = (
        turns * rng.lognormal(0, unlike, (k, 1, d)) * rng.lognormal(0, unlike, (k, 1, 1)) @ common
    )
    covariances = roots.transpose(0, 2, 1) @ roots
    pairs = np.reshape([*combinations(range(k), 2)], (-1, 2)).astype(int)

    def closest(means):
        shifts = means[pairs[:, 0]] - means[pairs[:, 1]]
        lines = np.linalg.solve(covariances[pairs].sum(axis=1), shifts[..., None])[..., 0]
        widths = np.einsum("pi,psij,pj->ps", lines, covariances[pairs], lines) ** 0.5
        return (2 * (lines * shifts).sum(axis=1) / widths.sum(axis=1)).min(initial=1e9)

    telling = np.arange(d) < max(2, rng.choice([d, d, rng.integers(d)]))
    tries = (rng.normal(size=(k, d)) * telling for _ in range(rng.choice([2, 8, 30])))
    means = max(tries, key=closest)
    rows = np.einsum("ni,nij->nj", noise(rng, len(truth), d, form), roots[truth])
    return rows + (means * apart / closest(means))[truth]


def gaussians(rng):
    truth = memberships(rng, k := how_many(rng))
    d = between(rng, 1 if k < 4 else 2, min(20, len(truth) // 10))
    return ellipsoids(rng, truth, d, rng.uniform(4, 9), "normal"), truth


def overlapping(rng):
    truth = memberships(rng, k := rng.integers(2, 7), 300)
    d = between(rng, 1 if k < 4 else 2, 12)
    return ellipsoids(rng, truth, d, rng.uniform(2.7, 4.5), "normal"), truth


def crossing(rng):
    """Gaussians of unlike shapes, which overlap so far that there may be no dip between them."""
    truth, d = memberships(rng, k := rng.choice([2, 2, 3]), 800), rng.choice([2, 2, 3, 4])
    roots = stats.ortho_group.rvs(d, k, random_state=rng) * rng.lognormal(0, 0.45, (k, d, 1))
    means = np.linalg.qr(rng.normal(size=(d + 1, d + 1)))[0][:k, :d] * rng.uniform(2.3, 3.5)
    rows = np.einsum("ni,nij->nj", rng.normal(size=(len(truth), d)), roots[truth]) + means[truth]
    each = zip(means, roots, np.bincount(truth), strict=True)
    joints = [stats.multivariate_normal(m, r.T @ r).logpdf(rows) + np.log(n) for m, r, n in each]
    return rows, np.argmax(joints, axis=0)


def crosses(rng):
    """Thin Gaussians or evenly filled lines that meet, as in an X, a T or a star."""
    truth, d = memberships(rng, k := rng.choice([2, 2, 3]), 200), rng.choice([2, 2, 2, 3, 4, 6])
    angles = np.pi * (np.arange(k) + rng.uniform(-0.2, 0.2, k)) / k + rng.uniform(0, np.pi)
    ways = np.c_[np.cos(angles), np.sin(angles), np.zeros((k, d - 2))]
    along = noise(rng, len(truth), 1, rng.choice(["normal", "flat"]))
    along += rng.uniform(-1.2, 1.2, (k, 1))[truth] * rng.integers(2)
    rows = along * ways[truth] + rng.normal(0, rng.uniform(0.04, 0.22), (len(truth), d))
    # Where they meet, no one could tell the rows apart.
    unclear = np.linalg.norm(rows[:, :2], axis=1) < 0.4
    return rows @ stats.ortho_group.rvs(d, random_state=rng), np.where(unclear, -1, truth)


def other_forms(rng):
    truth = memberships(rng, k := how_many(rng), 100)
    d = between(rng, 1 if k < 4 else 2, min(25, len(truth) // 10))
    return ellipsoids(rng, truth, d, rng.uniform(3.5, 11), rng.choice(FORMS[1:])), truth


def many(rng):
    truth, d = memberships(rng, k := between(rng, 10, 50), 1000), rng.choice([2, 2, 2, 3, 5, 10])
    means = rng.uniform(-1, 1, (1, d))
    for _ in range(k - 1):
        tries = rng.uniform(-1, 1, (rng.choice([5, 30]), d))
        means = np.vstack([means, tries[KDTree(means).query(tries)[0].argmax()]])
    means *= rng.uniform(3, 7) / np.quantile(KDTree(means).query(means, [2])[0], 0.1)
    rows = noise(rng, len(truth), d, rng.choice(FORMS[:2], p=[0.8, 0.2]))
    return means[truth] + rows * rng.lognormal(0, 0.15, (k, d))[truth], truth


def long_table(rng):
    """Up to 200,000 rows, in one group or a few, of which one may have only a hundred."""
    k, n = rng.choice([1, 2, 3, 5, 6]), between(rng, 8000, 200_000)
    truth = rng.integers(k, size=n)
    if rare := k > 2 and rng.random() < 0.7:
        truth = np.where(np.arange(n) < between(rng, 40, 300), k - 1, truth % (k - 1))
    apart = rng.uniform(8, 12) if rare else rng.uniform(3.5, 8)
    return ellipsoids(rng, truth, between(rng, 2, 10), apart, rng.choice(FORMS[:4])), truth


def core_in_field(rng):
    """One or two tight groups inside a wide one."""
    truth, d = memberships(rng, k := rng.choice([2, 2, 3]), 300), rng.integers(2, 6)
    field = np.bincount(truth).argmax()
    widths = np.where(np.arange(k) == field, 1, rng.uniform(0.03, 0.12, k))
    rows = rng.normal(size=(len(truth), d)) * widths[truth, None]
    return rows + rng.normal(0, 0.6, (k, d))[truth], truth


def stroke(rng, n):
    """One plane figure around the origin: a blob, slab, disc, arc, ring, wave or line."""
    along, form = rng.random(n), rng.integers(7)
    if form == 0:
        return rng.normal(0, rng.uniform(0.1, 0.4, 2), (n, 2))
    if form == 1:
        return rng.uniform(-1, 1, (n, 2)) * rng.uniform(0.2, 1, 2)
    angles = along * (rng.uniform(2, 5) if form == 3 else 2 * np.pi)
    rows = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.5, 1.5)
    if form == 2:
        return rows * rng.random((n, 1)) ** 0.5 / 2
    if form > 4:
        height = rng.uniform(0.2, 0.5) * (form == 5)
        rows = np.c_[3 * along - 1.5, height * np.sin(along * rng.uniform(4, 14))]
    return rows + noise(rng, n, 2, rng.choice(["normal", "flat"])) * rng.uniform(0.02, 0.12)


def figures(rng):
    """Figures that come close and do not touch, perhaps on a thin background."""
    k, found = rng.choice([2, 2, 3, 3, 4, 5, 6, 8, 10]), []
    size, gap = between(rng, 120, max(3000 // k, 300)), rng.uniform(0.08, 0.4)
    for _ in range(k):
        rows = stroke(rng, int(size * rng.uniform(0.5, 1.5))) @ stats.ortho_group.rvs(
            2, random_state=rng
        )
        others = KDTree(np.vstack(found)) if found else None
        for reach in np.arange(0, 30, 0.04):
            moved = rows + reach * rng.normal(size=2) / 2
            if not others or np.quantile(others.query(moved[::2])[0], 0.01) > gap:
                break
        found.append(moved)
    return with_background(rng, np.vstack(found), np.arange(k).repeat([*map(len, found)]))


def nested(rng):
    """Rings or shells around each other, spiral arms, moons, or stripes."""
    truth = memberships(rng, k := rng.choice([2, 2, 3, 4]), 200 * 2)
    along, form, d = rng.random(len(truth)), rng.integers(4), rng.choice([2, 2, 2, 3])
    truth = np.sort(truth) if rng.random() < 0.3 else rng.integers(k, size=len(truth))
    truth = np.argsort(np.argsort(np.bincount(truth)))[truth]
    rows = np.zeros((len(truth), d))
    if form == 0:
        rows = rng.normal(size=rows.shape)
        rows *= (truth + rng.choice([0.1, 1]))[:, None] / np.linalg.norm(rows, axis=1)[:, None]
    elif form == 1:
        angles = (turns := along**0.6 * rng.uniform(3, 7)) + 2 * np.pi * truth / k
        rows[:, :2] = np.c_[np.cos(angles), np.sin(angles)] * (1 + turns[:, None]) * k / 5
    elif form == 2:
        up = 1 - 2 * (truth % 2)
        rows[:, :2] = (
            1.6 * np.c_[np.cos(np.pi * along) + 1.1 * truth, up * (np.sin(np.pi * along) - 0.25)]
        )
    else:
        rows[:, :2] = np.c_[
            along * rng.uniform(4, 12), truth + rng.uniform(0, 1) * np.sin(6 * along)
        ]
    return with_background(rng, rows + rng.normal(0, rng.uniform(0.04, 0.15), rows.shape), truth)


def bent(rng, n, d, dimension):
    """A smooth curve or sheet in d columns, along which the rows are spread about evenly."""
    along = rng.random((20 * n, dimension)) * [1, rng.uniform(0.2, 0.8)][:dimension]
    turns = rng.normal(size=(dimension, d)) * rng.uniform(2.5, 6)
    angles, sizes = along @ turns + rng.uniform(0, 2 * np.pi, d), rng.uniform(0.6, 1.4, d)
    slopes = (sizes * np.cos(angles))[:, None] * turns
    areas = np.sqrt(np.linalg.det(slopes @ slopes.mT).clip(0))
    return (sizes * np.sin(angles))[rng.choice(len(areas), n, p=areas / areas.sum())]


def curves(rng):
    """One thin curve or sheet in several columns, or a few that do not touch."""
    k, d, dimension = rng.choice([1, 1, 2, 2, 3, 4]), between(rng, 2, 12), rng.choice([1, 1, 2])
    dimension = min(dimension, d - 1)
    size, width, found = between(rng, 150 * dimension**2, 1500), rng.uniform(0.01, 0.08), []
    for _ in range(k):
        rows = bent(rng, int(size * rng.uniform(0.6, 1.4)), d, dimension)
        while found and KDTree(np.vstack(found)).query(rows)[0].min() < 0.3 + 6 * width:
            rows += rng.normal(0, 0.2, d)
        found.append(rows)
    return rng.normal(np.vstack(found), width), np.arange(k).repeat([*map(len, found)])


def with_background(rng, rows, truth):
    count = int(len(rows) * rng.choice([0, 0, 0, 0.03, 0.1]))
    scattered = rng.uniform(rows.min(axis=0), rows.max(axis=0), (count, rows.shape[1]))
    rows = np.vstack([rows, scattered])
    if rng.random() < 0.2:  # further sensors see the same figures from other angles
        seen = rows @ rng.normal(size=(rows.shape[1], rng.integers(2, 6)))
        rows = np.c_[rows, seen + rng.normal(0, rng.uniform(0.01, 0.08), seen.shape)]
    return rows, np.r_[truth, np.full(count, -1)]


def one_group(rng):
    n, d = between(rng, 40, 4000), between(rng, 1, rng.choice([3, 20]))
    rows = noise(rng, n, d := min(d, n // 8), form := rng.choice([*FORMS, "figure", "fan"]))
    if form == "figure":
        return stroke(rng, max(n, 200)), np.zeros(max(n, 200), int)
    if form == "fan":
        rows[:, 1:] *= np.exp(rng.uniform(0.2, 0.5) * rows[:, :1])
    return rows @ (mixing(rng, d) if rng.random() < 0.8 else np.eye(d)), np.zeros(n, int)


def as_answers(rng, rows, kinds):
    """Each latent number as a measurement, amount, count, rating, yes or no, or category."""
    columns = {}
    for j, latent in enumerate(stats.zscore(rows).T):
        kind, shift = rng.choice(kinds), rng.normal(0, 0.5)
        if kind == "amount":
            latent = np.exp(4 + latent * rng.uniform(0.4, 1.3)).round(2)
            latent *= latent > np.quantile(latent, rng.choice([0, 0, 0.1, 0.5]))
        elif kind == "count":
            latent = rng.poisson(np.exp(1 + shift + 0.7 * latent.clip(-4, 4)))
        elif kind == "rating":
            latent = (3 + shift + 1.2 * latent).round().clip(1, 5).astype(int)
        elif kind == "flag":
            latent = np.where(latent > shift, "yes", "no")
        elif kind == "category":
            pulls = rng.normal(0, 1.5, rng.integers(3, 7))
            chosen = (latent[:, None] * pulls + rng.gumbel(size=(len(rows), len(pulls)))).argmax(1)
            latent = np.array([*"abcdefg"])[chosen]
        columns[f"x{j}"] = latent
    return pd.DataFrame(columns)


MIXED = ["number", "number", "amount", "count", "rating", "flag", "flag", "category"]
ANSWERS = [["rating"], ["rating"], ["flag"], ["count"], ["amount"], MIXED, MIXED, MIXED]


def traits(rng):
    """Answers that follow none or a few normal traits, which are no groups."""
    n, d = between(rng, 80, 3000), between(rng, 2, 25)
    rows = rng.normal(size=(n, d)) @ mixing(rng, d)
    if rng.random() < 0.4:  # each item measures one trait
        scales = rng.integers(count := rng.integers(1, 6), size=d)
        rows = (
            rng.normal(size=(n, d)) + rng.uniform(0.6, 1.4) * rng.normal(size=(n, count))[:, scales]
        )
    return as_answers(rng, rows, ANSWERS[rng.integers(len(ANSWERS))]), np.zeros(n, int)


def answers(rng):
    """Groups of latent numbers, of which only coarse answers are seen."""
    truth = memberships(rng, k := how_many(rng), 100)
    rows = ellipsoids(rng, truth, between(rng, 5 + k, 25), rng.uniform(4.5, 11), "normal")
    return as_answers(rng, rows, ANSWERS[rng.integers(len(ANSWERS))]), truth


def latent_classes(rng):
    truth, columns = memberships(rng, k := how_many(rng), 100), {}
    sharpness, most = rng.uniform(0.25, 0.8), rng.choice([2, 3, 6])
    for j in range(between(rng, 4 + 2 * k, 30)):
        chances = rng.dirichlet(np.full(rng.integers(2, most + 1), sharpness), k)[truth]
        picked = (rng.random((len(truth), 1)) > chances.cumsum(axis=1)).sum(axis=1)
        columns[f"x{j}"] = np.array([*"abcdefg"])[picked]
    return pd.DataFrame(columns), truth


def customers(rng):
    """Measurements that hold the groups, and other columns that only lean with them."""
    truth = memberships(rng, k := rng.choice([1, how_many(rng), how_many(rng)]), 150)
    rows = ellipsoids(rng, truth, between(rng, 2, 12), rng.uniform(4, 8), "normal")
    leaning = rng.normal(0, rng.uniform(0.3, 1), (k, d := rng.integers(2, 8)))[truth]
    others = as_answers(rng, leaning + rng.normal(size=(len(truth), d)), MIXED)
    return pd.DataFrame(rows).add_prefix("m").join(others), truth


def spending(rng):
    """Amounts, of which any may be zero for no reason."""
    truth = memberships(rng, k := rng.choice([1, 2, 2, 3, 4]), 200)
    rows = ellipsoids(rng, truth, between(rng, 2 + k, 10), rng.uniform(6, 11), "normal")
    bought = rng.random(rows.shape) > rng.uniform(0, 0.3, rows.shape[1])
    return (np.exp(4 + rng.uniform(0.3, 0.7) * rows) * bought).round(2), truth


def logged_counts(rng):
    """Markers that are on or off in each type of cell."""
    truth, d = memberships(rng, k := rng.choice([1, 2, 3, 4, 6]), 300), rng.integers(4, 14)
    on = rng.choice(2**d - 1, k, replace=False)[:, None] + 1 >> np.arange(d) & 1
    rates = on[truth] * rng.lognormal(rng.uniform(3, 5), 0.5, (len(truth), d)) + rng.uniform(0.3, 2)
    return rng.choice([np.log1p, lambda x: np.arcsinh(x / 5)])(rng.poisson(rates)), truth


def wide(rng):
    """Many columns, which bend a few latent ones."""
    truth = memberships(rng, rng.choice([1, how_many(rng), how_many(rng)]), 60, 1500)
    rows = ellipsoids(rng, truth, d := rng.integers(4, 12), rng.uniform(4, 9), rng.choice(FORMS))
    rows = (
        (rows - rows.mean(axis=0)) / rows.std() @ rng.normal(0, d**-0.5, (d, between(rng, 60, 300)))
    )
    rows = np.sin(rng.uniform(0.3, 2) * rows + rng.normal(size=rows.shape[1]))
    return rows + rng.normal(0, rng.uniform(0.3, 1) * rows.std(axis=0).mean(), rows.shape), truth


def as_recorded(rng, frame, truth):
    """The troubles of real sheets, none of which changes the groups."""
    n, numbers = len(frame), [name for name in frame if frame[name].dtype.kind == "f"]
    trouble = rng.choice(["skew", "round", "limit", "total", "noise", "blanks", "typos", ""], 2)
    for name in numbers:
        scores = stats.zscore(frame[name]).clip(-6, 6)
        if "skew" in trouble and rng.random() < 0.8:
            frame[name] = np.exp(rng.uniform(0.3, 1) * scores)
        elif "round" in trouble:
            frame[name] = (100 + scores * rng.uniform(6, 20)).round()
        if "limit" in trouble and rng.random() < 0.3 and name != numbers[0]:
            frame[name] = frame[name].clip(frame[name].quantile(rng.uniform(0.05, 0.15)))
    if "total" in trouble and numbers:
        frame["sum"] = frame[numbers].sum(axis=1)
    if "noise" in trouble:
        others = as_answers(rng, rng.normal(size=(n, between(rng, 1, 15))), MIXED)
        frame = frame.join(others.add_prefix("other "))
    if "blanks" in trouble and frame.shape[1] > 3:
        frame = frame.mask(rng.random(frame.shape) < rng.uniform(0, 0.08))
    if "typos" in trouble and numbers:
        frame.loc[:1, numbers[0]] *= [30, 100]
    return frame, truth


KINDS = [gaussians, overlapping, other_forms, figures, one_group, one_group, traits, answers] * 2
KINDS += [crossing, many, core_in_field, nested, latent_classes, customers, customers]
KINDS += [logged_counts, wide, long_table, spending, crosses, crosses, curves, curves]


def draw(number):
    """The name of the table's kind, the table, and its rows' groups."""
    rng, kind = np.random.default_rng([2027, number]), KINDS[number % len(KINDS)]
    rows, truth = kind(rng)
    frame = pd.DataFrame(rows).rename(columns=lambda name: f"c{name}")
    if kind not in (figures, nested, curves, many, wide, logged_counts) and rng.random() < 0.5:
        frame, truth = as_recorded(rng, frame, truth)
    return kind.__name__, frame, truth
