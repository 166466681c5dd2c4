"""Makes the relocatable archive of a finished build: python tools/package.py BUILD FOLDER

It holds what `cmake --install` lays out, and every library that this needs other than the C library's own.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix)
C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|mvec|dl|rt|util|resolv|pthread))\.so\.\d+")
# conda writes the environment's own path into its libraries. In this order, each becomes a place that any machine has.
PLACES = {
    "/ssl/cacert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "/ssl/cert.pem": "/etc/ssl/certs/ca-certificates.crt",
    "/ssl/certs": "/etc/ssl/certs",
    "/etc": "/etc",
    "": "/nonexistent",
}
# What a library loads by name as it runs.
PLUGINS = {"libibverbs.so.1": "lib/libibverbs/*.so"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(files: list[Path]) -> dict[str, Path]:
    """By the name that each is asked for under, with those that they need in turn."""
    listed = run("ldd", *files)
    if missing := re.findall(r"(\S+) => not found", listed):
        sys.exit(f"These libraries are not found: {', '.join(sorted(set(missing)))}")
    found = re.findall(r"^\t(\S+) => (.+) \(0x", listed, re.MULTILINE)
    return {name: Path(path).resolve() for name, path in found if not C_LIBRARY.fullmatch(Path(name).name)}


def relocated(library: bytes) -> bytes:
    prefix = os.fsencode(PREFIX)

    def rewrite(found: re.Match[bytes]) -> bytes:
        text = found[0]
        for tail, place in PLACES.items():
            text = text.replace(prefix + tail.encode(), place.encode())
        if len(text) > len(found[0]):
            sys.exit(f"{PREFIX} is too short a path to be rewritten in place.")
        return text.ljust(len(found[0]), b"\0")

    return re.sub(re.escape(prefix) + rb"[^\0]*", rewrite, library)


def copy_licences(libraries: set[Path], folder: Path) -> None:
    """Those of the conda packages that the libraries came from, and a list of these."""
    folder.mkdir(parents=True)
    lines = []
    for record in sorted(PREFIX.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if own := libraries & {PREFIX / file for file in package["files"]}:
            libraries = libraries - own
            lines.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
            if (texts := Path(package["extracted_package_dir"], "info/licenses")).exists():
                shutil.copytree(texts, folder / package["name"])
    lines += [f"{library.name}: from the system that made this archive\n" for library in sorted(libraries)]
    (folder / "list.txt").write_text("".join(lines))


def bundle(root: Path) -> None:
    ours = [*root.glob("bin/*"), *(file for file in root.glob("lib/liblinegate_*") if not file.is_symlink())]
    libraries = libraries_of(ours)
    plugins = [file for name, pattern in PLUGINS.items() if name in libraries for file in PREFIX.glob(pattern)]
    libraries |= {file.name: file.resolve() for file in plugins} | (libraries_of(plugins) if plugins else {})
    folder = root / "lib/linegate"
    for name, source in libraries.items():
        if not (folder / "c++" / name).exists():
            (folder / name).write_bytes(relocated(source.read_bytes()))
    # Unlike a RUNPATH, this also counts for the libraries of libraries, and comes before LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/linegate:$ORIGIN/../lib/linegate/c++", *ours)
    if outside := [str(path) for path in libraries_of(ours).values() if not path.is_relative_to(root)]:
        sys.exit(f"The archive would still need {', '.join(outside)}")
    copy_licences(set(libraries.values()), root / "share/doc/linegate/libraries")


def main(build: Path, folder: Path) -> None:
    name = f"linegate-{run(build / 'bin/linegate', '--version').strip()}-linux-{platform.machine()}"
    archive = folder / f"{name}.tar.gz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as staging:
        root = Path(staging, name).resolve()
        run("cmake", "--install", build, "--prefix", root, "--strip")
        bundle(root)
        run("tar", "--create", "--gzip", "--owner=0", "--group=0", "--file", archive, "--directory", staging, name)
    print(archive)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]))
