"""For the guest: exports a RAM disk over NVMe/TCP on loopback, mounts it, and spools a burst there."""

import os
import subprocess
from pathlib import Path

from support.gate import Gate, until
from surge import Surge, has_ring, staging_file

NAME = "nqn.2026-01.test.linegate:spool"
COUNT, SIZE = 60, 256_000


def export_and_mount(mount):
    subprocess.run(["mount", "-t", "configfs", "configfs", "/sys/kernel/config"], check=True)
    subsystem, port = Path("/sys/kernel/config/nvmet/subsystems", NAME), Path("/sys/kernel/config/nvmet/ports/1")
    address = {"adrfam": "ipv4", "trtype": "tcp", "traddr": "127.0.0.1", "trsvcid": "4420"}
    for folder, settings in [
        (subsystem, {"attr_allow_any_host": "1"}),
        (subsystem / "namespaces/1", {"device_path": "/dev/ram0", "enable": "1"}),
        (port, {f"addr_{name}": value for name, value in address.items()}),
    ]:
        folder.mkdir()
        for name, value in settings.items():
            (folder / name).write_text(value)
    (port / "subsystems" / NAME).symlink_to(subsystem)
    Path("/dev/nvme-fabrics").write_text(f"transport=tcp,traddr=127.0.0.1,trsvcid=4420,nqn={NAME}")
    until(Path("/dev/nvme0n1").exists)
    assert Path("/sys/class/nvme/nvme0/transport").read_text() == "tcp\n"
    mount.mkdir()
    subprocess.run(f"mkfs.ext4 -q -b 4096 /dev/nvme0n1 && mount /dev/nvme0n1 {mount}", shell=True, check=True)


def moved():
    """Bytes read from the remote disk, and written to it."""
    fields = Path("/sys/block/nvme0n1/stat").read_text().split()
    return int(fields[2]) * 512, int(fields[6]) * 512


def forget_the_cache(gate):
    """So that the bodies can only come back from the remote disk."""
    until(lambda: surge.arrived == 2 and staging_file(gate).stat().st_blocks * 512 > COUNT * SIZE, 120)
    with staging_file(gate).open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert b"surge-marker" not in Path("/dev/ram0").read_bytes()


export_and_mount(Path("/remote"))
before = moved()
surge = Surge(COUNT, SIZE, when_sent=forget_the_cache)
served = surge.run(lambda config: Gate(Path("/tmp"), config), {"slots": 2}, spool={"path": "/remote", "memory": 0})
read, written = (after - earlier for after, earlier in zip(moved(), before, strict=True))
assert has_ring(served) and written > COUNT * SIZE and read > 0.8 * COUNT * SIZE, (read, written)
served.stop()
print(f"{COUNT} requests were answered; {written} bytes out and {read} bytes back crossed the fabric")
