"""Start a Ray that is this run's alone: on loopback, with its own token, and talking to no one."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

# A task has one core. Without the allocator's two settings, each block's temporary arrays are
# handed back to the kernel and faulted in again, which takes as long as the arithmetic.
WORKER_ENV = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set these variables for a while, leaving the others as other threads see them."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - before.keys():
            os.environ.pop(name, None)
        os.environ.update(before)


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def start(stack: ExitStack, cpus: int | None) -> None:
    """Start Ray, to end with the stack. Privacy takes three of its internals, which have no setting."""
    import ray
    from ray._private import node, ray_constants

    raylet: Any = ray._raylet

    # A head whose HOME lacks this file asks cloud metadata addresses who it is. The folder is
    # directly under /tmp because Ray's sockets go in it, and their paths must be short.
    home = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="tw-", dir="/tmp", ignore_cleanup_errors=True)
    )
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    # Ray remembers the first token and the first loopback setting that it saw, as in a notebook.
    tokens = raylet.AuthenticationTokenLoader.instance()
    stack.callback(tokens.reset_cache)
    stack.enter_context(environment({"RAY_AUTH_TOKEN": secrets.token_hex(32)}))
    tokens.reset_cache()
    stack.enter_context(_replaced(ray_constants, "ENABLE_RAY_CLUSTER", False))
    stack.callback(ray.shutdown)
    settings = {
        "HOME": home,
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONSAFEPATH": "1",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_idle_worker_killing_time_threshold_ms": "60000",  # a new worker takes seconds to import
    }
    # With the dashboard off, all that its process does is gather usage, cloud metadata included.
    with (
        environment(settings | WORKER_ENV),
        _replaced(node.Node, "start_api_server", lambda *_, **__: None),
    ):
        ray.init(
            "local", num_cpus=cpus, num_gpus=0, include_dashboard=False, log_to_driver=False,
            object_store_memory=2**29, logging_level=logging.ERROR, _temp_dir=home,
        )  # fmt: skip
