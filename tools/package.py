"""Makes packages that need nothing of the environment that built them, which is the one that runs this.

python tools/package.py archive BUILD FOLDER   what `cmake --install` lays out, with every library but glibc
python tools/package.py wheel WHEEL FOLDER     the wheel, with every library but glibc and the C++ runtime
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
    lines += [f"{library.name}: from the system that made this package\n" for library in sorted(libraries)]
    (folder / "list.txt").write_text("".join(lines))


def bundle(root: Path) -> None:
    ours = [*root.glob("bin/*"), *(file for file in root.glob("lib/liblinegate_*") if not file.is_symlink())]
    libraries = libraries_of(ours)
    for name in PLUGINS.keys() & libraries.keys():
        # Resolved, since a library looks for its own from where it was opened, and might find the system's.
        plugins = {file.name: file.resolve() for file in PREFIX.glob(PLUGINS[name])}
        libraries = libraries_of([*plugins.values()]) | plugins | libraries
    folder = root / "lib/linegate"
    for name, source in libraries.items():
        if not (folder / "c++" / name).exists():
            (folder / name).write_bytes(relocated(source.read_bytes()))
    # Unlike a RUNPATH, this also counts for the libraries of libraries, and comes before LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib/linegate:$ORIGIN/../lib/linegate/c++", *ours)
    if outside := [str(path) for path in libraries_of(ours).values() if not path.is_relative_to(root)]:
        sys.exit(f"The archive would still need {', '.join(outside)}")
    copy_licences(set(libraries.values()), root / "share/doc/linegate/libraries")


def make_archive(build: Path, folder: Path) -> Path:
    name = f"linegate-{run(build / 'bin/linegate', '--version').strip()}-linux-{platform.machine()}"
    archive = folder / f"{name}.tar.gz"
    with tempfile.TemporaryDirectory() as staging:
        root = Path(staging, name).resolve()
        run("cmake", "--install", build, "--prefix", root, "--strip")
        bundle(root)
        run("tar", "--create", "--gzip", "--owner=0", "--group=0", "--file", archive, "--directory", staging, name)
    return archive


def make_wheel(built: Path, folder: Path) -> Path:
    with tempfile.TemporaryDirectory() as staging:
        run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", staging, built)
        (repaired,) = Path(staging).iterdir()
        run(sys.executable, "-m", "wheel", "unpack", "--dest", staging, repaired)
        (root,) = Path(staging).glob("*/linegate.libs/..")
        sources = set()
        for library in root.glob("linegate.libs/*"):
            library.write_bytes(relocated(library.read_bytes()))
            # auditwheel puts a hash in each name.
            name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
            sources.add(PREFIX / "lib" / name if (PREFIX / "lib" / name).exists() else Path(name))
        copy_licences(sources, next(root.glob("*.dist-info")) / "licenses/libraries")
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", folder, root.resolve())
    return folder / repaired.name


if __name__ == "__main__":
    kind, source, into = sys.argv[1:]
    Path(into).mkdir(parents=True, exist_ok=True)
    print({"archive": make_archive, "wheel": make_wheel}[kind](Path(source).resolve(), Path(into)))
