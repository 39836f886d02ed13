"""How well labels agree with a truth image, whatever numbers each uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from gaussmix.checks import Array
from gaussmix.image.picture import check_layer, chunks
from gaussmix.limits import TRUTH_CLASSES


@dataclass(frozen=True)
class Overlap:
    """Each segment against the class of the truth that it was matched to.

    Attributes
    ----------
    matched : (K,)
        The class, or -1 for a segment that has none.
    iou, dice : (K,)
        Intersection over union, and Dice's coefficient; 0 for a segment without a class.
    missed : array
        Classes that no segment was matched to.
    """

    matched: Array
    iou: Array
    dice: Array
    missed: Array


def check_truth(truth: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The truth image and its classes. Negative and NaN pixels are unknown."""
    truth = check_layer("truth image", truth, shape)
    classes = np.unique(truth)
    classes = classes[classes >= 0]
    if len(classes) > TRUTH_CLASSES or not (classes < 2**62).all() or (classes % 1).any():
        raise ValueError(
            f"The truth image must hold whole numbers, for at most {TRUTH_CLASSES:,} classes."
        )
    return truth, classes


def overlap(labels: Array, k: int, truth: Any) -> Overlap:
    """Match segments to classes one to one, for the greatest total IoU."""
    truth, classes = check_truth(truth, labels.shape)
    counts = np.zeros(k * len(classes))
    for region in chunks(labels.shape):
        judged = (labels[region] >= 0) & (truth[region] >= 0)
        pairs = labels[region][judged] * len(classes) + classes.searchsorted(truth[region][judged])
        counts += np.bincount(pairs, minlength=len(counts))
    if not counts.any():
        raise ValueError("The truth image labels none of the segmented pixels.")
    both = counts.reshape(k, -1)
    both, classes = both[:, both.any(axis=0)], classes[both.any(axis=0)].astype(np.int64)
    scores = both / (both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both)
    segments, chosen = linear_sum_assignment(scores, maximize=True)
    matched, iou = np.full(k, -1), np.zeros(k)
    matched[segments], iou[segments] = classes[chosen], scores[segments, chosen]
    return Overlap(matched, iou, 2 * iou / (1 + iou), np.delete(classes, chosen))
