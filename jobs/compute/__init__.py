"""Where tasks run, and what they keep: this process, Ray, Dask and the cache."""
