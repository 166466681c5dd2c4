"""RDMA writes over soft-RoCE, in a guest."""

import sys

import pytest
from guest import qemu
from support.gate import LINEGATE, ROOT

pytestmark = pytest.mark.skipif(bool(qemu.missing()), reason=qemu.missing())

# Soft-RoCE knows no namespaces, so both ends share one. TCP then takes the loopback, and only RoCE crosses the wire.
WIRE = """
/sbin/ip link add client type veth peer name node
/sbin/ip address add 10.9.0.1/24 dev client
/sbin/ip address add 10.9.0.2/24 dev node
for device in client node; do
  /sbin/ip link set $device up
  echo 1 > /proc/sys/net/ipv4/conf/$device/accept_local
  rdma link add $device type rxe netdev $device
done
/sbin/ip route replace local 10.9.0.2 dev node table local src 10.9.0.1
"""
HAS_EBPF = LINEGATE.exists() and b"built without eBPF" not in LINEGATE.read_bytes()


@pytest.fixture(scope="module")
def lines():
    """The trial goes first: the switch stays after its gate, and would drop the trial's writes."""
    script = f"""{WIRE}
        {ROOT}/build/tests/rdma_trial node 10.9.0.2
        PYTHONPATH={ROOT}/tests {sys.executable} {ROOT}/tests/switch/rdma_flow.py {HAS_EBPF}"""
    result = qemu.run(script, modules=["veth", "crc32_generic", "rdma_rxe", "sch_ingress", "cls_bpf"])
    assert result.status == 0, result.output
    return result.output.splitlines()


def test_a_write_lands_only_in_its_own_region_and_only_during_its_flow(lines):
    assert lines[:5] == [
        "during the flow: accepted, landed, heard",
        "after its end: refused, untouched, unheard",
        "after its end, by the tenant's next flow: refused, untouched, unheard",
        "one byte too many: refused, untouched, unheard",
        "with another tenant's key: refused, untouched, unheard",
    ]


def test_the_client_writes_a_large_body_into_the_nodes_pool(lines):
    assert lines[5] == "flows: [200, 200], whole: True, by RDMA: True", lines


def test_the_switch_admits_the_flows_queue_pair(lines):
    if not HAS_EBPF:
        pytest.skip("needs a build with clang and libbpf-dev")
    assert lines[6] == "switch: passed the writes: True, entries: 0", lines
