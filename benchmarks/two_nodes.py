"""A real Ray head and a second node on loopback, one core each, for benchmarks and tests."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


class Nodes:
    """The cluster's `address` and `dashboard`, a client's `env`, and control of the second node."""

    def __init__(self, server, env):
        self._server, self.env = server, env
        self.address, self.dashboard, self._raylet = json.loads(server.stdout.readline())

    def _ask(self, request):
        print(request, file=self._server.stdin, flush=True)
        self._raylet = json.loads(self._server.stdout.readline())

    def kill_second_node(self):
        workers = psutil.Process(self._raylet).children(recursive=True)
        self._ask("kill")
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()

    def add_second_node(self):
        self._ask("add")

    def tasks_on_second_node(self):
        """Its workers that are in the middle of one of twinwatch's tasks."""
        busy = []
        for worker in psutil.Process(self._raylet).children():
            with suppress(psutil.Error):
                busy += [worker] if worker.cmdline()[:1] == ["ray::_task"] else []
        return busy


@contextmanager
def two_nodes():
    """Yields the running `Nodes`."""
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
            yield Nodes(nodes, env)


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

    def raylet():
        return second.all_processes["raylet"][0].process.pid

    print(json.dumps([cluster.address, f"http://127.0.0.1:{port}", raylet()]), flush=True)
    for request in sys.stdin:
        if request.strip() == "kill":
            cluster.remove_node(second, allow_graceful=False)
            print("null", flush=True)
        else:
            second = cluster.add_node(**shared)
            print(raylet(), flush=True)
    cluster.shutdown()


if __name__ == "__main__":
    _serve()
