"""What runs where: the site file, the command line, the pipelines, Ray and Dask, and the report."""

__version__ = "0.2.0"
