"""The score by which a partition is chosen. docs/groups.md states it.

`training/fit_score.py` fits its weights, so that it is the log odds of being the right partition.
"""

import json
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.special import softmax

from gaussmix.checks import Array

WEIGHTS = files("gaussmix.grouping") / "weights.json"
_TEMPERED, _FLATTER = 0.7, 0.25  # powers of the odds


def _lead(behind: pd.Series, counts: pd.Series) -> Array:
    """How far each candidate is ahead of all those with fewer groups, by a criterion."""
    fewer = behind.groupby(counts).min().cummin().shift().reindex(counts).to_numpy()
    return np.nan_to_num(fewer - behind).clip(0)


def _elbow(behind: pd.Series, counts: pd.Series) -> pd.Series:
    """Large for the best candidate by a criterion, if all with fewer groups are far behind."""
    return np.log1p(_lead(behind, counts) / 5) * np.exp(-behind / 5)


def _crossing(m: pd.DataFrame) -> pd.Series:
    """Groups that cross have no gap, but a long lead in ICL. Pieces of one shape have a gap.

    Evenly filled lines are not quite Gaussians, so their pieces may lead by a little more.
    """
    lead = _lead(m.icl, m.k)
    elbow = np.log1p(lead / 20) * np.exp(-m.icl / (5 + 0.15 * lead))
    whole = (m.tiles <= 1) | (lead > 0.3 * m.rows)
    return elbow * (2.5 - m.gap).clip(0, 1) * whole * (m.continuous > m.discrete) / m.k**0.5


def terms(measures: pd.DataFrame) -> pd.DataFrame:
    """For each candidate in a `Field`'s table."""
    m, split = measures, measures.k > 1
    # In few columns any two methods agree, and only there is the density known well.
    columns, flat = np.log((m.continuous + m.discrete).mask(m.thin, 2)), m.few_columns
    # In more, no model is true, so a lead in ICL counts against the usual lead.
    lead = 20 + m.icl.median() / 4 * ~(flat | m.mapped)
    # Along a thin shape, a criterion counts its pieces, and so speaks for no candidate.
    bic, icl, classes = (own.mask(m.thin, 1e9) for own in (m.bic, m.icl, m.classes))
    found = {
        "split": split,
        "agreement": m.favour**2 * columns,
        "agreement with latent classes": m.of_classes * columns,
        "dip": m.dip.clip(0, 2) * columns,
        "agreed dip at the best BIC": m.dip.clip(0, 3) * m.favour * np.exp(-bic / 20),
        "hidden dip": (m.hidden - 2).clip(0) * m.continuous / (m.continuous + m.discrete),
        "gap": m.gap.clip(0, 4) * ~flat,
        "gap at an elbow": m.gap.clip(0, 4) * _elbow(classes, m.k) * (~flat | (m.tiles <= 1)),
        "elbow in few columns": _elbow(bic, m.k) * flat,
        "elbow without a gap": _crossing(m),
        "doubt": np.sqrt(m.doubt.clip(0)) * split * ~flat,
        "best ICL": np.exp(-icl / lead),
        "components to a group": np.log(m.tiles).clip(0, 1) * split,
        "saddles in few columns": m.saddles * flat,
        "saddles between the modes": m.saddles * m.modes**2 * m.entropy.clip(0, 2),
    }
    return pd.DataFrame(found, dtype=float)


def scores(measures: pd.DataFrame) -> Array:
    return (terms(measures) @ pd.Series(json.loads(WEIGHTS.read_text()))).to_numpy()


def odds(scores: Array, sharpness: float = _TEMPERED) -> Array:
    return softmax(sharpness * scores)


def safest(scores: Array, likeness: Array, measures: pd.DataFrame) -> tuple[int, Array]:
    """The candidate that is most like the right one on average over some odds, and those odds.

    Where the density is not known well, flatter odds among the splits let like candidates support
    each other, which is steadier.
    """
    split, known = measures.k.to_numpy() > 1, (measures.few_columns | measures.mapped).all()
    if not split[first := int((likeness @ odds(scores, 1.0)).argmax())]:
        return first, 1.0 * ~split
    chances = odds(np.where(split, scores, -np.inf), _TEMPERED if known else _FLATTER)
    return int(np.where(split, likeness @ chances, -1.0).argmax()), chances
