"""Each query's nearest points, by comparing it with them all."""

from gaussmix.kernels.compile import Array, kernel
from gaussmix.kernels.vector import lanes, load, splat, store, total, where


@kernel
def search(tiles: Array, queries: Array, squares: Array, places: Array, work: Array) -> None:
    """Keep the least squared distances in `squares` (queries, k), which start infinite.

    Each of the `tiles` (count, d, width) holds some points by columns, and meets every query while
    it is in the cache. Of equally near points, the earlier comes first. `work` holds a vector.
    """
    (count, d, width), last = tiles.shape, squares.shape[1] - 1
    for tile in range(count):
        for q in range(len(queries)):
            for first in range(0, width, lanes(work)):
                found = splat(work, 0.0)
                for j in range(d):
                    gap = load(tiles, (tile * d + j) * width + first) - queries[q, j]
                    found += gap * gap
                if not total(where(found < squares[q, last], 1.0, 0.0)):
                    continue
                store(work, 0, found)
                for lane in range(lanes(work)):
                    if work[lane] < squares[q, last]:
                        rank = last
                        while rank and work[lane] < squares[q, rank - 1]:
                            squares[q, rank], places[q, rank] = (
                                squares[q, rank - 1],
                                places[q, rank - 1],
                            )
                            rank -= 1
                        squares[q, rank], places[q, rank] = work[lane], tile * width + first + lane
