"""The M-step's sums over one tile. `root` holds the square root of each row's share."""

from gaussmix.kernels.compile import part
from gaussmix.kernels.elementary import log
from gaussmix.kernels.tile import pitch
from gaussmix.kernels.vector import (
    REGISTERS,
    Pointer,
    add_totals,
    at,
    lanes,
    load,
    load_spaced,
    splat,
    sqrt,
    store,
    total,
    totals,
    where,
)


@part
def dot(a: Pointer, b: Pointer, n: int) -> float:
    products = splat(a, 0.0)
    for r in range(0, n, lanes(a)):
        products += load(a, r) * load(b, r)
    return total(products)


@part
def square(lines: Pointer, count: int, n: int) -> None:
    for k in range(count):
        for r in range(k * pitch(lines), k * pitch(lines) + n, lanes(lines)):
            store(lines, r, load(lines, r) * load(lines, r))


@part
def diagonal_moments(
    firsts: Pointer,
    width: int,
    tile: Pointer,
    n: int,
    d: int,
    means: Pointer,
    roots: Pointer,
    count: int,
) -> None:
    """Add the weighted sums of `x - mean`, and after them of its squares, for `count` components
    whose sums are `width` apart. Leaves the roots squared."""
    step = pitch(tile)
    square(roots, count, n)
    for i in range(d):
        x = at(tile, i * step)
        for c in range(count):
            centre, share = splat(tile, means[c * d + i]), at(roots, c * step)
            sums = squares = splat(tile, 0.0)
            for r in range(0, n, lanes(tile)):
                diff = load(x, r) - centre
                weighted = diff * load(share, r)
                sums, squares = sums + weighted, squares + weighted * diff
            first, second = totals(sums, squares)
            firsts[c * width + i] += first
            firsts[c * width + d + i] += second


@part
def add_products(
    out: Pointer, width: int, rows: int, left: Pointer, right: Pointer, n: int
) -> None:
    """A register tile: the dot products of 4 lines with `REGISTERS` lines.

    They are added to rows that are `width` apart, but to no more than `rows` of them.
    """
    step = pitch(left)
    s0 = s1 = s2 = s3 = splat(left, 0.0)
    for r in range(0, n, lanes(left) // REGISTERS):
        z = load_spaced(right, r, step)
        s0 += z * load_spaced(left, r, 0)
        s1 += z * load_spaced(left, step + r, 0)
        s2 += z * load_spaced(left, 2 * step + r, 0)
        s3 += z * load_spaced(left, 3 * step + r, 0)
    add_totals(out, 0, s0)
    if rows > 1:
        add_totals(out, width, s1)
    if rows > 2:
        add_totals(out, 2 * width, s2)
    if rows > 3:
        add_totals(out, 3 * width, s3)


@part
def keep_rows(
    kept: Pointer, roots: Pointer, tile: Pointer, root: Pointer, n: int, d: int, least: float
) -> int:
    """If most roots are below `least`, copy the other rows and their roots, and return how many
    there are, padded to whole vectors. Otherwise return 0."""
    many = splat(root, 0.0)
    for r in range(0, n, lanes(root)):
        many += where(load(root, r) > least, 1.0, 0.0)
    count = int(total(many))
    padded, step = count + -count % lanes(root), pitch(tile)
    if 2 * padded > n:
        return 0
    count = 0
    for r in range(n):  # `roots` lists the rows first
        roots[count] = r
        count += root[r] > least
    for j in range(d):
        store(kept, j * step + padded - lanes(root), tile[j * step + int(roots[0])])
    for i in range(count):
        r = int(roots[i])
        for j in range(d):
            kept[j * step + i] = tile[j * step + r]
        roots[i] = root[r]
    for i in range(count, padded):
        roots[i] = 0.0
    return padded


@part
def full_moments(
    first: Pointer,
    second: Pointer,
    tile: Pointer,
    n: int,
    d: int,
    mean: Pointer,
    root: Pointer,
    scaled: Pointer,
) -> None:
    """Add the weighted sums of `x - mean` and the lower triangle of its outer products.

    `scaled` is scratch for d lines, followed by three finite lines. It may be the tile itself.
    """
    step = pitch(tile)
    for i in range(d):
        x, line, centre = at(tile, i * step), at(scaled, i * step), splat(tile, mean[i])
        # Its products with the earlier lines of its four cost little while the sums wait.
        earlier, block = i % 4, at(scaled, (i - i % 4) * step)
        sums = squares = s0 = s1 = s2 = splat(tile, 0.0)
        for r in range(0, n, lanes(tile)):
            weight = load(root, r)
            z = (load(x, r) - centre) * weight
            store(line, r, z)
            sums, squares = sums + z * weight, squares + z * z
            if earlier > 0:
                s0 += z * load(block, r)
            if earlier > 1:
                s1 += z * load(block, step + r)
            if earlier > 2:
                s2 += z * load(block, 2 * step + r)
        first[i] += total(sums)
        row = at(second, i * d + i - earlier)
        row[earlier] += total(squares)
        if earlier > 0:
            row[0] += total(s0)
        if earlier > 1:
            row[1] += total(s1)
        if earlier > 2:
            row[2] += total(s2)
    for i in range(4, d, 4):  # the rest in register tiles: 4 lines by REGISTERS lines
        for j in range(0, i, REGISTERS):
            left, right = at(scaled, i * step), at(scaled, j * step)
            add_products(at(second, i * d + j), d, d - i, left, right, n)


@part
def student_weights(
    root: Pointer, n: int, dof: float, dims: Pointer, stretch: Pointer, logs: Pointer, uneven: bool
) -> float:
    """Weight each row by its expected precision u, and return the sum of share * log u."""
    sums = splat(root, 0.0)
    lift = 1.0 + load(dims, 0) * (1.0 / dof)
    log_lift = log(lift)
    for r in range(0, n, lanes(root)):
        if uneven:
            lift = 1.0 + load(dims, r) * (1.0 / dof)
            log_lift = log(lift)
        weight = load(root, r)
        sums += weight * weight * (log_lift - load(logs, r))
        store(root, r, weight * sqrt(lift / load(stretch, r)))
    return total(sums)
