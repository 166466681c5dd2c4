"""Reads what a gate tells of itself."""

import json
import re

from support.gate import until

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Metrics:
    def __init__(self, gate):
        self.text = gate.admin("/metrics").body.decode()
        rows = (SAMPLE.fullmatch(line).groups() for line in self.text.splitlines() if not line.startswith("#"))
        self.samples = [
            (name, {key: json.loads(f'"{text}"') for key, text in LABEL.findall(labels or "")}, float(value))
            for name, labels, value in rows
        ]

    def __call__(self, name, **wanted):
        """The sum of the samples that have these labels. An empty label is an absent one."""
        return sum(
            value
            for each, labels, value in self.samples
            if each == name and all(labels.get(key, "") == str(text) for key, text in wanted.items())
        )


def log_lines(file):
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]]


def logged(gate, reply):
    """The one line of access.log for this reply."""
    request_id = reply.headers["X-Request-Id"]
    (line,) = until(lambda: [row for row in log_lines(gate.folder / "access.log") if row["request_id"] == request_id])
    return line
