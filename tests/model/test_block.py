import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gaussmix.data.block import Block
from gaussmix.data.sample import merge_duplicates, take_sample

N = 3000
NUMBERS = np.arange(N)
BLOCK = Block(
    np.c_[NUMBERS, NUMBERS % 7] * 1.0, NUMBERS + 1.0, -1.0 * NUMBERS[:, None], True, {"id": NUMBERS}
)


def assert_whole(block):
    """Every array of a row still says which row it is."""
    assert_array_equal(block.extras["id"], block.rows[:, 0])
    assert_array_equal(-block.offsets[:, 0], block.rows[:, 0])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.slices(N), st.lists(st.integers(0, N - 1), min_size=1))
def test_slicing_and_joining_lose_no_field(part, picks):
    joined = Block.concat([BLOCK[part], BLOCK[np.array(picks)]])
    assert_whole(joined)
    assert_array_equal(joined.weights, joined.rows[:, 0] + 1)
    assert joined.gaps


def test_nor_does_sampling():
    assert_whole(take_sample(BLOCK, 1000, 0).block)


def test_rows_that_differ_only_in_an_extra_stay_apart():
    block = merge_duplicates(Block(np.zeros((4, 1)), extras={"level": np.array([2, 1, 2, 2])}))
    assert (block.extras["level"].tolist(), block.weights.tolist()) == ([1, 2], [1, 3])
