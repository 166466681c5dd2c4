import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


class Linegate:
    root = ROOT

    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments, **environment):
        command = [ROOT / "build/bin/linegate", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=600)

    def output(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def file(self, rows):
        path = self.folder / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    def build(self, name, rows, *options):
        self.output("pack", "build", self.file(rows), "-o", self.folder / name, *options)
        return self.folder / name

    def classify(self, pack, texts, *options):
        lines = self.output("classify", "--pack", pack, self.file({"text": text} for text in texts), *options)
        return [json.loads(line) for line in lines.splitlines()]

    def labels(self, pack, texts, *options):
        return [answer["label"] for answer in self.classify(pack, texts, *options)]


@pytest.fixture(scope="session")
def linegate(tmp_path_factory):
    return Linegate(tmp_path_factory.mktemp("classify"))


@pytest.fixture(scope="session")
def route_examples():
    files = sorted((ROOT / "examples/routes").glob("*.txt"))
    return [{"text": line, "label": file.stem} for file in files for line in file.read_text().splitlines()]


@pytest.fixture(scope="session")
def routes_pack(linegate, route_examples):
    return linegate.build("routes.pack", route_examples)


@pytest.fixture(scope="session")
def public_text():
    folder = ROOT.parent / "shared/data/text"
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder
