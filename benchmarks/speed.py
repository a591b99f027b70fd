"""`make bench`: twinwatch beside what a user would pick instead. Name parts to run only those."""

import os
import sys

from twinwatch.jobs.compute.embedded import WORKER_ENV

if not WORKER_ENV.items() <= os.environ.items():  # one core and one allocator, for both sides
    os.execve(sys.executable, sys.orig_argv, os.environ | WORKER_ENV)

from benchmarks import fleet, kernels, whole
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
            whole.widest,
            fleet.fleet,
            fleet.history,
        ]
    )
