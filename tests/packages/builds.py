"""The builds and installs that these tests wait for. Each takes a folder of its own, and returns what it made."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.gate import ROOT

FULL = bool(os.environ.get("LINEGATE_FULL"))
"""Also cross-builds linegate-guard itself, which takes minutes, and tests the wheel that `./run package` left."""
# What a user's shell has: no conda, and the system's own compiler.
PLAIN = {
    name: value
    for name, value in os.environ.items()
    if name.upper().startswith(("PIP_", "HOME", "SSL_", "HF_", "XDG_")) or "PROXY" in name.upper()
} | {"PATH": "/usr/bin:/bin"}


def run(*command, env=PLAIN, **more):
    done = subprocess.run(command, env=env, capture_output=True, text=True, **more)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def idly(*command, **more):
    """Takes only the time that the other tests leave."""
    return run("chrt", "--idle", "0", *command, **more)


def need_debian(*packages):
    if subprocess.run(f"dpkg -s {' '.join(packages)}", shell=True, capture_output=True).returncode != 0:
        pytest.skip("needs Debian's " + " ".join(packages))


def new_python(folder):
    idly("/usr/bin/python3", "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def pip_install(python, *arguments, **more):
    idly(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *arguments, **more)


def package(*arguments):
    return Path(idly(sys.executable, ROOT / "tools/package.py", *arguments, env=os.environ).strip())


def archive(folder):
    return package("archive", ROOT / "build", folder)


def git_install(folder):
    """Leaves the environment `venv`, CMake's `build`, and under `kept` the clone and the wheel that pip made."""
    libraries = ("libexpected-dev", "libfmt-dev", "liburdfdom-dev", "libyaml-cpp-dev")
    need_debian("g++", "cmake", "git", "ninja-build", "python3-dev", "python3-venv", *libraries)
    # A repository of its own, so that changes count before they are committed.
    source = shutil.copytree(ROOT, folder / "source", ignore=shutil.ignore_patterns(".*", "build", "dist", "data"))
    git = ["git", "-C", source, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--message", "All"]):
        run(*git, *step)
    (folder / "kept").mkdir()
    targets = "python_extensions;linegate_guard;linegate_ring"
    settings = [f"-Cbuild-dir={folder}/build", f"-Cbuild.targets={targets}"]
    env = PLAIN | {"TMPDIR": str(folder / "kept")}
    pip_install(new_python(folder / "venv"), f"git+file://{source}", "--no-clean", *settings, env=env)
    return folder


def aarch64(folder):
    """Leaves `sysroot` and CMake's `build`."""
    need_debian("cmake", "g++-aarch64-linux-gnu", "ninja-build", "pkgconf", "qemu-user")
    idly(ROOT / "tools/aarch64_sysroot.sh", folder / "sysroot", *(["--program"] if FULL else []))
    settings = {"GATE": False, "GUARD_PROGRAM": FULL, "TESTS": True, "PRECOMPILE": True}
    options = [f"-DLINEGATE_{name}={value}" for name, value in settings.items()]
    cross = ["--toolchain", ROOT / "cmake/aarch64.cmake", f"-DCMAKE_SYSROOT={folder}/sysroot"]
    idly("cmake", "-S", ROOT, "-B", folder / "build", "-GNinja", *cross, *options)
    idly("ninja", "-C", folder / "build", "guard_core_test", "linegate_guard", *(["linegate-guard"] if FULL else []))
    return folder


def lerobot_python(_):
    """An interpreter with the real package. It is kept beside the project's other environments."""
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "linegate/lerobot")
    if not prefix.exists() and not (os.environ.get("CI") or FULL):
        pytest.skip("needs LeRobot, which takes 1.7 GB; LINEGATE_FULL=1 installs it")
    files = [Path(__file__).parent / "with_lerobot" / name for name in ("environment.yml", "requirements.txt")]
    script = 'set -e; source "$0"; provide "$@"'
    idly("bash", "-c", script, ROOT / "tools/environment.sh", prefix, *files, env=os.environ | {"MAMBA_PYC": "false"})
    return prefix / "bin/python"
