"""The archive: signals, runs, sweeps and the cache, and how each is written safely."""
