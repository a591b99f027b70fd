"""What runs where: the site file, the command line, the pipelines, Ray and Dask, and the report."""
