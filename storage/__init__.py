"""Users' files, the Zarr archive and the xarray engine, with no models."""
