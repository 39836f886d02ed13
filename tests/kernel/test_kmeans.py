import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial.distance import cdist

from gaussmix.kernels.kmeans import merge_closest


@pytest.mark.parametrize("merges", [1, 12, 29])
def test_merged_centres_are_those_of_scipys_ward_tree(merges):
    rng = np.random.default_rng(merges)
    centres, sizes = rng.normal(size=(30, 3)), rng.integers(1, 6, 30)
    rows = np.repeat(centres, sizes, axis=0)
    labels = cut_tree(ward(rows), 30 - merges).ravel()
    expected = sorted([*rows[labels == c].mean(axis=0), sum(labels == c)] for c in set(labels))
    sizes = sizes.astype(float)
    merge_closest(centres, sizes, cdist(centres, centres, "sqeuclidean"), merges)
    np.testing.assert_allclose(sorted(np.c_[centres, sizes][sizes > 0].tolist()), expected)
