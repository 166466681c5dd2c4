"""Runs a command under Debian's kernel in QEMU, for tests that need modules which the host may lack.

The guest sees the host's files, and its changes to them vanish with it, except under $SHARED. It has no network
device, and needs neither root nor KVM. Debian packages: qemu-system-x86 linux-image-amd64 busybox-static kmod.

    python tests/guest/qemu.py --module vcan -- ip link add vcan0 type vcan
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
BOOT_MODULES = ["virtio_pci", "9pnet_virtio", "9p", "overlay"]

INIT = """#!/busybox sh
set -e
for module in /modules/*; do /busybox insmod $module; done
/busybox mkdir /host /changes /new
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose,ro host /host
/busybox mount -t tmpfs tmpfs /changes
/busybox mkdir /changes/upper /changes/work
/busybox mount -t overlay -o lowerdir=/host,upperdir=/changes/upper,workdir=/changes/work overlay /new
/busybox mount -t proc proc /new/proc
/busybox mount -t sysfs sysfs /new/sys
/busybox mount -t devtmpfs devtmpfs /new/dev
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 shared /new{shared}
/busybox ip link set lo up
/busybox cp /busybox /job /new
exec /busybox switch_root /new /busybox sh /job
"""

JOB = """export PATH={path} SHARED={shared} HOME=/root
({commands}) </dev/null >$SHARED/.output 2>&1
echo $? >$SHARED/.status
/busybox poweroff -f
"""


@dataclass(frozen=True)
class Result:
    status: int
    output: str  # Standard output and standard error together.


def _tool(name: str) -> str:
    return shutil.which(name, path=SYSTEM_PATH) or ""


def _kernel() -> Path | None:
    kernels = sorted(Path("/boot").glob("vmlinuz-*[0-9]-amd64"), key=lambda path: path.stat().st_mtime)
    return kernels[-1] if kernels and os.access(kernels[-1], os.R_OK) else None


def missing() -> str:
    """Why no guest can run here, or nothing. For `pytest.mark.skipif(bool(missing()), reason=missing())`."""
    if _kernel() and all(map(_tool, ["qemu-system-x86_64", "busybox", "modprobe"])):
        return ""
    return "needs the Debian packages qemu-system-x86, linux-image-amd64, busybox-static and kmod"


def _write_initramfs(folder: Path, release: str, init: str, job: str) -> Path:
    root = folder / "root"
    (root / "modules").mkdir(parents=True)
    needed = subprocess.check_output([_tool("modprobe"), "-S", release, "--show-depends", "-a", *BOOT_MODULES])
    modules = [line.split()[1] for line in needed.decode().splitlines() if line.startswith("insmod")]
    for order, module in enumerate(dict.fromkeys(modules)):
        shutil.copy(module, root / "modules" / f"{order:02}-{Path(module).name}")
    shutil.copy(_tool("busybox"), root / "busybox")
    (root / "job").write_text(job)
    (root / "init").write_text(init)
    (root / "init").chmod(0o755)
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    archive = subprocess.check_output([_tool("busybox"), "cpio", "-o", "-H", "newc"], input=names.encode(), cwd=root)
    (folder / "initramfs").write_bytes(archive)
    return folder / "initramfs"


def run(
    command: str | Sequence[str | Path],
    modules: Sequence[str] = (),
    shared: Path | None = None,
    timeout: float = 300,
    memory_mb: int = 1024,
) -> Result:
    """Runs a shell script or an argument list as the guest's root, in this working directory and with this PATH.

    `modules` are loaded first, each with any parameters: "brd rd_size=65536". `shared` is a folder that both
    sides can write, at the same path. /busybox has the tools that the host lacks.
    """
    kernel = _kernel()
    if kernel is None or missing():
        raise RuntimeError(missing())
    with tempfile.TemporaryDirectory() as scratch:
        shared = (shared or Path(scratch)).resolve()
        arguments = ["sh", "-ec", command] if isinstance(command, str) else map(str, command)
        steps = [*(f"modprobe {module}" for module in modules), shlex.join(["cd", os.getcwd()]), shlex.join(arguments)]
        path = shlex.quote(f"{os.environ['PATH']}:{SYSTEM_PATH}")
        initramfs = _write_initramfs(
            Path(scratch),
            kernel.name.removeprefix("vmlinuz-"),
            INIT.format(shared=shlex.quote(str(shared))),
            JOB.format(path=path, shared=shlex.quote(str(shared)), commands=" && ".join(steps)),
        )
        status, output = shared / ".status", shared / ".output"
        status.unlink(missing_ok=True)
        options = {
            "-accel": "tcg",
            "-cpu": "max",
            "-m": str(memory_mb),
            "-nic": "none",
            "-display": "none",
            "-serial": "stdio",
            "-kernel": str(kernel),
            "-initrd": str(initramfs),
            "-append": "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests",
        }
        qemu = [_tool("qemu-system-x86_64"), "-nodefaults", "-no-reboot"]
        qemu += [word for option in options.items() for word in option]
        qemu += ["-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"]
        qemu += ["-virtfs", f"local,path={str(shared).replace(',', ',,')},mount_tag=shared,security_model=none"]
        try:
            console = subprocess.run(qemu, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout)
            trouble = (console.stdout + console.stderr).decode(errors="replace")
        except subprocess.TimeoutExpired:
            trouble = f"it ran for over {timeout} s"
        text = output.read_text(errors="replace") if output.exists() else ""
        if not status.exists():
            raise RuntimeError(f"the guest did not finish: {trouble}\n{text}")
        return Result(int(status.read_text()), text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--module", action="append", default=[], help="a kernel module to load; may be repeated")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    result = run(arguments.command, arguments.module)
    print(result.output, end="")
    return result.status


if __name__ == "__main__":
    sys.exit(main())
