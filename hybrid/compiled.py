"""The one compile policy for every kernel.

Call kernels by import: a pickled one loses its disk cache. Pass writable, contiguous arrays:
any other kind compiles a second signature.
"""

import numba

# Sums may be reordered, so that they vectorise. NaN keeps its meaning.
kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
)
