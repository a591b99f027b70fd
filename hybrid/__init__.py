"""The models: arrays and xarray in and out, with no files, Ray or Dask."""
