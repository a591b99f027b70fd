"""`make bench`: twinwatch beside what a user would pick instead. Name parts to run only those."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

from benchmarks import kernels, whole
from benchmarks.measure import header, main

if __name__ == "__main__":
    header("Work", "Beside", "twinwatch (s)", "Peer (s)", "Ratio", "twinwatch (MB)", "Peer (MB)")
    main(
        [
            kernels.couplings,
            kernels.counterfactuals,
            kernels.discovery,
            kernels.actuator,
            whole.small_and_wide,
            whole.sweeps,
            whole.archives,
            whole.reading,
        ]
    )
