"""RDMA writes over soft-RoCE, in a guest."""

import pytest
from guest import qemu
from support.gate import ROOT

pytestmark = pytest.mark.skipif(bool(qemu.missing()), reason=qemu.missing())

SOFT_ROCE = """
/sbin/ip link add roce0 type veth peer name roce1
/sbin/ip address add 10.9.0.1/24 dev roce0
/sbin/ip link set roce0 up && /sbin/ip link set roce1 up
rdma link add rxe0 type rxe netdev roce0
"""


def test_a_write_lands_only_in_its_own_region_and_only_during_its_flow():
    script = f"{SOFT_ROCE} {ROOT}/build/tests/rdma_trial rxe0 10.9.0.1"
    result = qemu.run(script, modules=["veth", "crc32_generic", "rdma_rxe"])
    assert result.output.splitlines() == [
        "during the flow: accepted, landed, heard",
        "after its end: refused, untouched, unheard",
        "after its end, by the tenant's next flow: refused, untouched, unheard",
        "one byte too many: refused, untouched, unheard",
        "with another tenant's key: refused, untouched, unheard",
    ]
