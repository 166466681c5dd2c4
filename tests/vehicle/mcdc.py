"""Measures MC/DC of the safety core with GCC's condition coverage: python tests/vehicle/mcdc.py BUILD

BUILD has the unit tests built, as build/asan has after `./run test`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from vehicle_relink import compile_again, link_again

ROOT = Path(__file__).resolve().parents[2]
SAFETY_CORE = ["bus/e2e", "bus/clock", "bus/watchdog", "loop/supervisor", "core/guard", "core/audit", "core/chassis"]
PROGRAMS = ["guard_bus_test", "guard_core_test", "guard_loop_test"]

build = Path(sys.argv[1]).resolve()
sources = [ROOT / f"src/guard/{name}.cpp" for name in SAFETY_CORE]
with tempfile.TemporaryDirectory() as scratch:
    flags = ["--coverage", "-fcondition-coverage", "-fno-sanitize=all", "-fno-exceptions"]
    objects = compile_again(build, dict(zip(sources, sources, strict=True)), flags, Path(scratch))
    for name in PROGRAMS:
        own = [file for file in objects if "loop" in name or file.name.startswith(name.split("_")[1])]
        program = link_again(build, f"tests/{name}", own, ["--coverage"], Path(scratch, name))
        subprocess.run([program], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
    totals = [0, 0]
    for source, file in zip(sources, objects, strict=True):
        report = json.loads(subprocess.check_output(["gcov", "--conditions", "--json-format", "--stdout", file]))
        lines = next(entry["lines"] for entry in report["files"] if entry["file"].endswith(f"/{source.name}"))
        decisions = [(line["line_number"], decision) for line in lines for decision in line["conditions"]]
        # An invariant's other outcome is an abort, which no input reaches.
        text = source.read_text().splitlines()
        decisions = [(number, decision) for number, decision in decisions if "INVARIANT(" not in text[number - 1]]
        covered, count = (sum(decision[key] for _, decision in decisions) for key in ("covered", "count"))
        missed = sorted({number for number, decision in decisions if decision["covered"] < decision["count"]})
        print(f"{source.relative_to(ROOT)}: {covered} of {count}", f"(not on lines {missed})" if missed else "")
        totals = [totals[0] + covered, totals[1] + count]
    print(f"in all: {totals[0]} of {totals[1]} condition outcomes, {100 * totals[0] / totals[1]:.1f}%")
