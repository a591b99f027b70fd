"""The stores of ad hoc sweeps, which tasks fill chunk by chunk so that no process holds one whole."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import zarr

from storage.folder import Folder
from storage.root import FORMAT_VERSION

if TYPE_CHECKING:
    import xarray as xr

SWEEPS = "sweeps"


def create(store: Folder, template: "xr.Dataset", chunks: Mapping[str, int]) -> None:
    """Write the template's coordinates, and only the metadata of its variables."""
    from storage import stores

    store.write_all(
        stores.encode(
            template.coords.to_dataset().assign_attrs(
                template.attrs, format_version=FORMAT_VERSION
            ),
            {},
        )
    )
    group = zarr.open_group(store.url, mode="r+", use_consolidated=False)
    for name, encoding in stores.encodings(template, chunks).items():
        if name in template.data_vars:
            variable: Any = template[name]
            group.create_array(
                name,
                shape=variable.shape,
                dtype=variable.dtype,
                fill_value=np.nan,
                dimension_names=variable.dims,
                attributes=variable.attrs,
                **encoding,
            )


def write_region(store: str, name: str, region: tuple[slice, ...], values: np.ndarray) -> None:
    with zarr.config.set({"array.write_empty_chunks": True}):
        zarr.open_array(store, path=name, mode="r+")[region] = values


def finish(store: Folder, last: "xr.DataArray") -> "xr.Dataset":
    """Add one more variable, list them all in the root, and open the store."""
    from storage import stores

    objects = stores.encode(last.to_dataset().drop_vars(last.coords), {})
    store.write_all({key: data for key, data in objects.items() if "/" in key})
    zarr.consolidate_metadata(store.url)
    return stores.open_store(store).assign_attrs(store=store.url)
