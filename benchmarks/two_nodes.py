"""A real Ray head and a second node on loopback, one core each, for benchmarks and tests."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace


@contextmanager
def two_nodes():
    """Yields the addresses, a client's environment, and `control`: a line to it kills the second node."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text(
            "{}"
        )  # or the head asks cloud metadata addresses
        env = os.environ | {
            "HOME": home,
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        with subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            text=True,
        ) as nodes:
            yield SimpleNamespace(
                **json.loads(nodes.stdout.readline()), env=env, control=nodes.stdin
            )


def _serve():
    from ray.cluster_utils import Cluster

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"object_store_memory": 2**27, "num_cpus": 1, "dashboard_agent_listen_port": 0}
    health = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    cluster = Cluster()
    cluster.add_node(include_dashboard=True, dashboard_port=port, _system_config=health, **shared)
    second = cluster.add_node(**shared)
    print(
        json.dumps({"address": cluster.address, "dashboard": f"http://127.0.0.1:{port}"}),
        flush=True,
    )
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
    cluster.shutdown()


if __name__ == "__main__":
    _serve()
