"""The archive, unpacked somewhere else and used where neither the checkout nor the environment can be seen."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builds import PLAIN, need_debian, run
from support.gate import CHAT, KEY, ROOT, chat, config_for
from support.stamps import MEDICAL, routes

HIDDEN = (sys.prefix, ROOT)


@pytest.fixture(scope="module")
def home(archive, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    run("tar", "xf", archive, "-C", folder)
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("data"))
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved")


@pytest.fixture
def elsewhere(tmp_path):
    """Makes a script that runs a program as on another machine, which may be told to trust a certificate."""
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")

    def wrap(program, trusted=None):
        mounts = [["mount", "-t", "tmpfs", "none", str(folder)] for folder in HIDDEN]
        if trusted:
            (tmp_path / "certs").mkdir()
            shutil.copy(trusted["certificate"], tmp_path / "certs/ca-certificates.crt")
            mounts.append(["mount", "--bind", str(tmp_path / "certs"), "/etc/ssl/certs"])
        inner = " && ".join([*map(shlex.join, mounts), "cd /", 'exec "$@"'])
        kept = [f"{name}={PLAIN[name]}" for name in ("HOME", "PATH", "XDG_CACHE_HOME") if name in PLAIN]
        outer = ["env", "-i", *kept, "unshare", "--map-root-user", "--mount", "sh", "-c", inner, "-", str(program)]
        script = tmp_path / f"{program.name}.sh"
        script.write_text(f'#!/bin/sh\nexec {shlex.join(outer)} "$@"\n')
        script.chmod(0o755)
        return script

    return wrap


def test_the_gate_routes_by_meaning_and_trusts_the_machines_authorities(
    home, elsewhere, make_gate, backend, certificate
):
    secure = make_gate(config_for(backend, tls=certificate))
    config = config_for(backend, routes=json.loads(json.dumps(routes()).replace(str(ROOT), str(home.parent))))
    upstream = {"url": f"https://localhost:{secure.port}/v1", "model": "main", "key": KEY}
    config["backends"] = {"main": upstream | {"line": "B"}, "frontier": upstream | {"line": "C"}}
    gate = make_gate(config, program=elsewhere(home / "bin/linegate", certificate))
    reply = gate.call(CHAT, chat(MEDICAL, "auto"))
    assert (reply.status, reply.headers["Linegate-Route"]) == (200, "medical"), gate.log


def test_the_guard_writes_a_configuration_and_seals_a_record(home, elsewhere, tmp_path):
    guard, config = elsewhere(home / "bin/linegate-guard"), tmp_path / "guard.yaml"
    run(guard, "init", home.parent / "examples/guard/arm.urdf", "-o", config)
    (tmp_path / "in.csv").write_text("t,pan,lift,elbow,roll,pitch,twist\n0,0,0,0,0,0,0\n0.1,nan,0,0,0,0,0\n")
    run(guard, "filter", config, tmp_path / "in.csv", "-o", tmp_path / "out.csv", "--record", tmp_path / "records")
    (record,) = tmp_path.glob("records/*.mcap")
    run(guard, "verify", record)
    run(guard, "replay", record)


def test_a_cmake_project_links_the_guard_with_an_older_compiler(home, elsewhere, tmp_path):
    need_debian("g++", "cmake", "ninja-build")
    examples = home.parent / "examples/guard"
    run("cmake", "-S", examples / "callback", "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={home}")
    run("ninja", "-C", tmp_path)
    printed = run(elsewhere(tmp_path / "guard_callback"), examples / "arm.yaml")
    assert printed.startswith("the driver accepted every command; stop (command_timeout)")


@pytest.mark.parametrize("finder", ["cmake", "pkg-config"])
def test_a_c_program_links_the_client_and_sends_over_tls(
    home, elsewhere, make_gate, backend, certificate, tmp_path, finder
):
    need_debian("g++", "cmake", "ninja-build", "pkgconf")
    source = home.parent / "examples/client/ask.c"
    if finder == "cmake":
        (tmp_path / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.16)\nproject(ask C)\nfind_package(linegate REQUIRED client)\n"
            f"add_executable(ask {source})\ntarget_link_libraries(ask linegate::client)\n"
        )
        run("cmake", "-S", tmp_path, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={home}")
        run("ninja", "-C", tmp_path)
    else:
        env = PLAIN | {"PKG_CONFIG_PATH": str(home / "lib/pkgconfig")}
        flags = run("pkg-config", "--cflags", "--libs", "linegate-client", env=env).split()
        run("gcc", source, *flags, f"-Wl,-rpath,{home}/lib", "-o", tmp_path / "ask")
    gate = make_gate(config_for(backend, tls=certificate))
    ask = elsewhere(Path("/usr/bin/env"), certificate)
    printed = run(ask, f"LINEGATE_KEY={KEY}", tmp_path / "ask", f"https://localhost:{gate.port}/v1", json.dumps(chat()))
    assert json.loads(printed)["choices"]


def test_the_c_libraries_need_nothing_that_only_the_gate_does(home):
    needed = run("ldd", *home.glob("lib/liblinegate_*.so"))
    for name in ("onnx", "sqlite", "libpq", "grpc", "bpf", "opentelemetry", "assimp"):
        assert name not in needed
    # The client of a full build writes by RDMA, so it alone has that library.
    assert "ibverbs" not in run("ldd", home / "lib/liblinegate_guard.so", home / "lib/liblinegate_ring.so")


def test_it_has_one_version_completions_and_licences(home):
    version = run(home / "bin/linegate", "--version")
    assert version == run(home / "bin/linegate-guard", "--version")
    env = os.environ | {"PKG_CONFIG_PATH": str(home / "lib/pkgconfig")}
    assert run("pkg-config", "--modversion", "linegate-guard", "linegate-ring", env=env) == 2 * version
    assert (home / "share/zsh/site-functions/_linegate").read_text() == run(home / "bin/linegate", "completions", "zsh")
    assert "Apache License" in (home / "share/doc/linegate/LICENSE").read_text()
    assert "\nopenssl 3." in (home / "share/doc/linegate/libraries/list.txt").read_text()
