"""Links a copy of a built program in which some source files are compiled differently."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor


def compile_again(build, sources, flags, folder):
    """`sources` maps a file of the build to the file to compile in its place. Returns the objects."""
    commands = {entry["file"]: entry["command"] for entry in json.loads((build / "compile_commands.json").read_text())}

    def compile_one(original):
        words = shlex.split(commands[str(original)])
        target = folder / f"{original.parent.name}_{original.stem}.o"
        subprocess.run([*words[: words.index("-o")], "-O0", *flags, "-c", sources[original], "-o", target], check=True)
        return target

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(compile_one, sources))


def link_again(build, program, objects, flags, target):
    """The objects come before the libraries, and so take the place of their members."""
    line = subprocess.run(
        ["ninja", "-t", "commands", "-s", program], cwd=build, capture_output=True, text=True, check=True
    )
    words = [word for word in shlex.split(line.stdout) if word not in (":", "&&") and "--dependency-file" not in word]
    place = words.index("-o")
    subprocess.run([*words[:place], *flags, *objects, "-o", target, *words[place + 2 :]], cwd=build, check=True)
    return target
