"""The ``twinwatch`` engine of `xarray.open_dataset` and `xarray.open_datatree`."""

from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from twinwatch.storage.archive import runs
from twinwatch.storage.folder import folder


class Engine(BackendEntrypoint):
    """Opens an asset's newest complete run, or the one named by ``run=``, or the whole fleet."""

    description = "Open the results in a twinwatch archive"
    supports_groups = True

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: Any = None, run: str | None = None
    ) -> xr.Dataset:
        from twinwatch.storage.archive.stores import (
            open_store,  # xarray imports every engine, needed or not
        )

        asset = folder(filename_or_obj)
        if run:
            store = runs.store(asset, run.removesuffix(".zarr"))
            return open_store(store, drop_variables=drop_variables)
        if (newest := runs.newest(asset)) is None:
            raise FileNotFoundError(
                f"{asset.url} holds no complete run; name an asset, such as archive/test2"
            )
        return open_store(newest.store, newest.root, drop_variables=drop_variables)

    def open_groups_as_dict(
        self, filename_or_obj: Any, *, drop_variables: Any = None
    ) -> dict[str, xr.Dataset]:
        archive = folder(filename_or_obj)
        names = [name for name in archive.names() if runs.newest(archive / name)]
        if not names:
            raise FileNotFoundError(f"{archive.url} holds no asset with a complete run")
        assets = {
            f"/{name}": self.open_dataset(archive.at(name), drop_variables=drop_variables)
            for name in names
        }
        return {"/": xr.Dataset(), **assets}

    def open_datatree(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.DataTree:
        return xr.DataTree.from_dict(
            self.open_groups_as_dict(filename_or_obj, drop_variables=drop_variables)
        )
