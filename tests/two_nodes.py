"""A Ray head and a second node on loopback. A line on standard input kills the second; its end stops both."""

import json
import socket
import sys

from ray.cluster_utils import Cluster

with socket.socket() as probe:
    probe.bind(("127.0.0.1", 0))
    port = probe.getsockname()[1]
shared = {"object_store_memory": 2**27, "num_cpus": 1}
health = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 1000,
    "health_check_failure_threshold": 3,
}
cluster = Cluster()
cluster.add_node(
    include_dashboard=True,
    dashboard_port=port,
    dashboard_agent_listen_port=0,
    _system_config=health,
    **shared,
)
second = cluster.add_node(dashboard_agent_listen_port=0, **shared)
print(json.dumps({"address": cluster.address, "dashboard": f"http://127.0.0.1:{port}"}), flush=True)
for _ in sys.stdin:
    cluster.remove_node(second, allow_graceful=False)
cluster.shutdown()
