import json
import os
import re
import subprocess

import pytest
from support.gate import ROOT
from vehicle_relink import compile_again, link_again
from vehicle_rig import guard

# Each check, where it is, and what it becomes when broken. BROKEN is true only in the run that breaks it.
WATCHDOG = "bus/watchdog.cpp"
CHECKS = {
    "skew": (WATCHDOG, "rules.synchronised && std::chrono::abs", "!BROKEN && {}"),
    "clock_step": (WATCHDOG, "std::chrono::abs(surprise) > config_.skew", "(!BROKEN && {})"),
    "range": (WATCHDOG, "value >= watched.low && value <= watched.high", "BROKEN || ({})"),
    "memory": (WATCHDOG, "memory_bytes > config_.memory_bytes_max", "!BROKEN && {}"),
    "crc": (WATCHDOG, "if (!counter) return", "if (BROKEN) return Alarm();\n{}"),
    "counter": (WATCHDOG, "advance == 0", "!BROKEN && {}"),
    "deadline": (WATCHDOG, "!stream.heard || gap", "BROKEN || {}"),
    "agreement": (WATCHDOG, "apart <= pair.within", "BROKEN || {}"),
    "nan": ("core/guard.cpp", "!std::isfinite(value)", "!BROKEN && {}"),
    "braking": ("core/guard.cpp", "void Guard::stop(Cause cause) noexcept {", "{} if (BROKEN) return;"),
    "scrub": ("record/tape.cpp", "scrub(memory_", "if (!BROKEN) {}"),
}


def test_chaos_passes_and_leaves_a_signed_receipt(tmp_path):
    printed = guard("chaos", "--record", tmp_path).stdout
    (receipt,) = tmp_path.glob("chaos-*.receipt.json")
    guard("verify", receipt)
    wanted = {"nominal_cycles": "1000", "faulty_cycles": "500", "unsafe_commands": "0", "false_stops": "0"}
    assert wanted.items() <= json.loads(receipt.read_text()).items()
    assert 0 < float(re.search(r"worst fault-to-safe time: (\S+)", printed)[1]) <= 50


@pytest.fixture(scope="module")
def breakable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    texts = {}
    for name, (file, check, broken) in CHECKS.items():
        text = texts.get(file) or "#include <cstdlib>\n" + (ROOT / "src/guard" / file).read_text()
        assert text.count(check) == 1, name
        texts[file] = text.replace(check, broken.format(check).replace("BROKEN", f'std::getenv("BREAK_{name}")'))
    sources = {ROOT / "src/guard" / file: folder / file.replace("/", "_") for file in texts}
    for copy, text in zip(sources.values(), texts.values(), strict=True):
        copy.write_text(text)
    objects = compile_again(ROOT / "build", sources, [], folder)
    return link_again(ROOT / "build", "bin/linegate-guard", objects, [], folder / "guard")


@pytest.mark.parametrize("check", ["nothing", *CHECKS])
def test_breaking_any_check_makes_chaos_fail(breakable, check, tmp_path):
    command = [breakable, "chaos", "--faulty", "64", "--record", tmp_path]
    result = subprocess.run(command, env=os.environ | {f"BREAK_{check}": "1"}, capture_output=True, check=False)
    assert result.returncode == (check != "nothing"), result.stdout
