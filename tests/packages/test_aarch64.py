"""The guard, cross-built with Debian's compiler and run under qemu-user, beside this machine's own build."""

import json
import subprocess

import numpy as np
import pytest
from builds import FULL, PLAIN, run
from linegate.guard import Config, _native
from support.gate import ROOT, SHARED

EXAMPLES = ROOT / "examples/guard"
NATIVE = ROOT / "build/bin/linegate-guard"
LIMITS = {"acceleration": 10, "jerk": 5000, "tool_speed": 0.8}
MODES = {
    "position": {"keep_in": {"min": [-1, -1, 0.1], "max": [1, 1, 2], "rpy": [0.1, 0, 0.3]}},
    "velocity": {"payload": {"mass": 0.5}},
    "twist": {"base_rpy": [0.2, 0.1, 0]},
    "pose": {"quaternion": "xyzw"},
    "torque": {"gravity": "guard", "rotor_inertia": 0.1, "limits": LIMITS | {"torque_rate": 1000}},
}


@pytest.fixture(scope="module")
def qemu(aarch64):
    return ["qemu-aarch64", "-L", aarch64 / "sysroot"]


@pytest.fixture(scope="module")
def compare(aarch64, qemu):
    """Checks that a wild policy gets the same bits from both builds."""
    program, libraries = aarch64 / "filter", aarch64 / "build/lib"
    flags = [f"-I{ROOT}/src/guard/c/include", f"-Wl,-rpath,{libraries},--allow-shlib-undefined", "-o", program]
    run("aarch64-linux-gnu-gcc", ROOT / "tests/packages/filter.c", libraries / "liblinegate_guard.so", *flags)

    def check(file):
        config = Config(file)
        commands = wild(config)
        batch = config.filter(commands, start=np.zeros(len(config.outputs)))
        assert len(np.unique(batch.values, axis=0)) > len(batch.t) / 5 and "limited" in batch.verdict
        here = np.column_stack([batch.values, [_native.CAUSES.index(cause) for cause in batch.cause]])
        there = subprocess.check_output([*qemu, program, file], input=commands.tobytes())
        np.testing.assert_array_equal(np.frombuffer(there, np.uint64).reshape(here.shape), here.view(np.uint64))

    return check


def wild(config, seconds=5):
    random, rows, width = np.random.default_rng(1), round(seconds / config.command_period), len(config.inputs)
    commands = random.uniform(-3, 3, (8, width)).repeat(rows // 8, axis=0)
    commands += random.normal(0, 0.01, commands.shape)
    if "qw" in config.inputs:
        commands[:, :3] /= 5
        commands[:, 3:] /= np.linalg.norm(commands[:, 3:], axis=1, keepdims=True)
    commands[-5, 0] = np.nan
    return commands


def configure(folder, mode):
    timing = {"period": "1ms", "command_period": "10ms"}
    settings = {"urdf": str(EXAMPLES / "arm.urdf"), "mode": mode, "limits": LIMITS} | timing | MODES[mode]
    (folder / "guard.yaml").write_text(json.dumps(settings))
    return folder / "guard.yaml"


def test_the_unit_tests_pass(aarch64):
    # The random tests are slow under emulation.
    env = PLAIN if FULL else PLAIN | {"LINEGATE_STEPS": "20000"}
    ctest = ["ctest", "--test-dir", aarch64 / "build", "-R", "^guard_core$", "--output-on-failure"]
    assert "100% tests passed" in run(*ctest, env=env)


@pytest.mark.parametrize("mode", MODES)
def test_each_mode_gives_the_same_bits(compare, tmp_path, mode):
    compare(configure(tmp_path, mode))


@pytest.mark.parametrize("file", sorted(EXAMPLES.rglob("*.yaml")), ids=lambda file: file.stem)
def test_each_example_gives_the_same_bits(compare, file):
    compare(file)


def test_real_robots_give_the_same_bits(compare, tmp_path):
    robots = sorted(SHARED.glob("data/robot/urdf/*.urdf"))
    if not robots:
        pytest.skip("the public robot data is not in ../shared")
    for urdf in robots:
        run(NATIVE, "init", urdf, "--command-period", "10ms", "-o", tmp_path / f"{urdf.stem}.yaml")
        compare(tmp_path / f"{urdf.stem}.yaml")


@pytest.mark.skipif(not FULL, reason="LINEGATE_FULL=1 cross-builds linegate-guard too")
@pytest.mark.parametrize("mode", MODES)
def test_a_record_made_on_either_verifies_and_replays_on_the_other(aarch64, qemu, tmp_path, mode):
    file = configure(tmp_path, mode)
    config = Config(file)
    commands = wild(config)
    table = np.column_stack([np.arange(len(commands)) * config.command_period, commands])
    np.savetxt(tmp_path / "in.csv", table, delimiter=",", header=",".join(["t", *config.inputs]), comments="")
    programs = {"native": [NATIVE], "arm": [*qemu, aarch64 / "build/bin/linegate-guard"]}
    for name, other in (("native", "arm"), ("arm", "native")):
        options = ["-o", f"{name}.csv", "--start", "0,0,0,0,0,0", "--record", name]
        run(*programs[name], "filter", file, "in.csv", *options, cwd=tmp_path)
        (record,) = tmp_path.glob(f"{name}/*.mcap")
        run(*programs[other], "verify", record)
        run(*programs[other], "replay", record)
    assert (tmp_path / "arm.csv").read_bytes() == (tmp_path / "native.csv").read_bytes()
