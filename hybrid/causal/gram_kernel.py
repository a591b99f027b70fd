"""The two passes over a block's samples that the exact fit needs."""

import numpy as np

from twinwatch.hybrid.compiled import kernel

_TILE = 512  # samples that stay in the first-level cache


@kernel
def centre(block: np.ndarray, out: np.ndarray) -> bool:
    """Remove each channel's mean; return whether every sample was finite."""
    finite = True
    for c in range(block.shape[0]):
        row, into, mean = block[c], out[c], 0.0
        for t in range(row.size):
            mean += row[t]
        finite = finite and abs(mean) < np.inf  # reordered, `isfinite` folds to true
        mean /= row.size
        for t in range(row.size):
            into[t] = row[t] - mean
    return finite


@kernel
def add_products(block: np.ndarray, first: int, stop: int, products: np.ndarray) -> None:
    """Add ``y_i[t] * y_j[t - lag]`` for t from `first` to `stop` to products[lag, i, j].

    Channels go two by two, which halves the loads; `products` is padded to an even size.
    """
    last = block.shape[0] - 1
    for a in range(first, stop, _TILE):
        b = min(a + _TILE, stop)
        for lag in range(products.shape[0]):
            for i in range(0, last + 1, 2):
                p, q = block[i, a:b], block[min(i + 1, last), a:b]
                for j in range(0, last + 1, 2):
                    r, s = block[j, a - lag : b - lag], block[min(j + 1, last), a - lag : b - lag]
                    pr = ps = qr = qs = 0.0
                    for t in range(b - a):
                        pr += p[t] * r[t]
                        ps += p[t] * s[t]
                        qr += q[t] * r[t]
                        qs += q[t] * s[t]
                    products[lag, i, j] += pr
                    products[lag, i, j + 1] += ps
                    products[lag, i + 1, j] += qr
                    products[lag, i + 1, j + 1] += qs
