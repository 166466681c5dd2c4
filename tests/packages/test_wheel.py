"""The guard builds alone, outside conda, with Debian's own compiler and libraries, and gives the same bits there."""

import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from builds import FULL, PLAIN, new_python, package, pip_install, run
from support.gate import KEY, ROOT, config_for
from support.stamps import MEDICAL, routes

SCRIPT = """
from linegate.guard import Config
twists = [[0.3, 0.2, -0.4, (k // 200) % 3 - 1, 0, 0] for k in range(2000)]
print(Config("twist.yaml").filter(twists, start=[0] * 6).values[-1].tobytes().hex())
"""


@pytest.fixture
def bits(tmp_path):
    """Leaves an arm's files in the test's folder, and gives what SCRIPT prints with the project's own build."""
    shutil.copytree(ROOT / "examples/guard", tmp_path, dirs_exist_ok=True)
    (tmp_path / "twist.yaml").write_text((tmp_path / "arm.yaml").read_text().replace("position", "twist"))
    return run(sys.executable, "-c", SCRIPT, cwd=tmp_path, env=os.environ)


def test_pip_installs_from_a_git_url(git_install, bits, tmp_path):
    assert run(git_install / "venv/bin/python", "-c", SCRIPT, cwd=tmp_path) == bits


def test_the_wheel_brings_its_libraries_and_its_types(git_install, bits, tmp_path):
    built = next(git_install.glob("kept/**/linegate-*.whl"))
    wheel = package("wheel", built, tmp_path)
    assert "manylinux" in wheel.name
    assert wheel.name.split("-")[1] == run(ROOT / "build/bin/linegate", "--version").strip()
    assert any(name.endswith("licenses/LICENSE") for name in zipfile.ZipFile(wheel).namelist())
    python = new_python(tmp_path / "venv")
    pip_install(python, wheel)

    maps = run(python, "-c", SCRIPT + "import linegate.ring; print(open('/proc/self/maps').read())", cwd=tmp_path)
    assert maps.startswith(bits)
    libraries = re.findall(r"\S+/lib(?:fmt|yaml-cpp|urdfdom|console_bridge|tinyxml)\S+", maps)
    assert libraries and all(library.startswith(str(tmp_path)) for library in libraries)

    (tmp_path / "use.py").write_text(
        "from linegate.guard import Guard\nstep = Guard('arm.yaml', [0]).step(None, [0], 0.0)\nstep.cause + 1\n"
    )
    mypy = [sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "use.py"]
    found = subprocess.run(mypy, cwd=tmp_path, env=PLAIN, capture_output=True, text=True).stdout
    assert re.findall(r"^(.*): error.*\[(.*)\]$", found, re.MULTILINE) == [("use.py:3", "operator")], found


@pytest.mark.skipif(not FULL, reason="LINEGATE_FULL=1 tests the wheel from ./run package")
def test_the_packaged_wheel_has_the_client_too(bits, tmp_path, make_gate, backend, certificate):
    python = new_python(tmp_path / "venv")
    tag = run(python, "-c", "import sys; print(f'cp3{sys.version_info.minor}')").strip()
    if not (wheels := sorted(ROOT.glob(f"dist/*-{tag}-*.whl"))):
        pytest.skip(f"./run package has left no wheel for {tag}")
    pip_install(python, f"{wheels[-1]}[client]")
    config = config_for(backend, routes=routes(), tls=certificate)
    config["backends"]["frontier"] = config["backends"]["main"]
    client = f"""
from linegate.client import Options, Stamper
stamper = Stamper("https://localhost:{make_gate(config).port}/v1", "{KEY}", Options(ca="{certificate["certificate"]}"))
stamper.refresh()
print(stamper.stamp(b'{{"model": "auto", "messages": [{{"role": "user", "content": "{MEDICAL}"}}]}}'))
print(open("/proc/self/maps").read())
"""
    printed = run(python, "-c", SCRIPT + client, cwd=tmp_path)
    assert printed.startswith(bits + 'domain="medical"') and str(Path(sys.prefix).parent) not in printed


def test_the_guard_installs_alone_for_cmake_and_pkg_config(git_install, bits, tmp_path):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", git_install / "build", "--component", "guard", "--prefix", tmp_path / "first")
    (tmp_path / "first").rename(prefix)
    run("cmake", "-S", "callback", "-B", "built", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path)
    run("ninja", "-C", "built", cwd=tmp_path)
    assert "accepted every command; stop" in run("built/guard_callback", "arm.yaml", cwd=tmp_path)

    env = PLAIN | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    run("gcc", "loop.c", *run("pkg-config", "--cflags", "--libs", "linegate-guard", env=env).split(), cwd=tmp_path)
    assert "stop (bad_command)" in run("./a.out", "arm.yaml", cwd=tmp_path, env=env)
