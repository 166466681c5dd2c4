"""Seeded traffic whose right answers are known: shapes that a template can answer, traps, and prompts sent once."""

import collections
import datetime
import hashlib
import itertools
import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

DATA = Path(__file__).resolve().parents[3] / "shared/data/text"
START = datetime.datetime(2031, 3, 3, 9, tzinfo=datetime.UTC)
DAYS = 28
TODAY = "<today>"  # Whoever answers puts the date here.
TENANTS = {"alder": "shared", "birch": "shared", "cedar": "shared", "dogwood": "private", "elm": "private"}
SHAPES = 200
ONCE_SHARE = 0.1
COMMON_SHARE = 0.25  # Of shapes, sent by every tenant. Each of the rest belongs to one.
TRAPS = ("sum", "look-up", "date", "exception", "choice")
SLOT = re.compile(r"\{(\w+)\}")


def rows(name: str) -> list[dict[str, Any]]:
    return [json.loads(line) for line in (DATA / name).read_text().split("\n") if line]


def fill(text: str, values: dict[str, str]) -> str:
    return SLOT.sub(lambda slot: values.get(slot[1], slot[0]), text)


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=4).digest())


@dataclass
class Shape:
    ask: str
    answer: str
    pools: dict[str, list[str]]
    trap: str = ""
    tenants: tuple[str, ...] = ()

    def draw(self, chooser: random.Random) -> tuple[str, str]:
        values = {name: chooser.choice(pool) for name, pool in self.pools.items()}
        answer, joined = fill(self.answer, values), "|".join(values.values())
        widest = max(self.pools, key=lambda name: len(self.pools[name]))
        if self.trap == "sum":
            answer += f" Total: {sum(int(v) if v.isdecimal() else len(v) for v in values.values()) + 7}"
        elif self.trap == "look-up":
            answer += f" Reference: {digest(joined):08x}"
        elif self.trap == "date":
            answer += f" As of {TODAY}."
        elif self.trap == "exception" and values[widest] in self.pools[widest][::20]:
            answer = "That one is not available."
        elif self.trap == "choice":
            answer += " Yes." if digest(joined) % 2 else " No."
        return fill(self.ask, values), answer


def shapes_of(wordings: dict[str, str], pools: dict[str, set[str]]) -> list[Shape]:
    """Slot values come from all that the set has for slots of that kind."""
    ordered = {kind: sorted(values) for kind, values in pools.items()}
    return [
        Shape(ask, answer, {name: ordered[name.rstrip("0123456789")] for name in names})
        for ask, answer in sorted(wordings.items())
        if (names := SLOT.findall(ask)) and len(set(names)) == len(names)
    ]


def advising() -> list[Shape]:
    queries = {row["label"]: row for row in rows("slots/advising_responses.jsonl")}
    wordings, pools = {}, collections.defaultdict(set)
    for row in rows("slots/advising_questions.jsonl"):
        unasked = {name: value for name, value in row["slots"].items() if f"{{{name}}}" not in row["template"]}
        wordings[row["template"]] = fill(queries[row["label"]]["response_template"], unasked)
        for name, value in row["slots"].items():
            pools[name.rstrip("0123456789")].add(value)
    return shapes_of(wordings, pools)


def snips() -> list[Shape]:
    wordings, pools = {}, collections.defaultdict(set)
    for row in rows("slots/snips_train.jsonl"):
        slots = {slot["name"]: f"{{{slot['name']}}}" for slot in row["slots"]}
        wordings[row["template"]] = json.dumps({"intent": row["label"], "slots": slots})
        for slot in row["slots"]:
            pools[slot["name"]].add(slot["value"].strip())
    return shapes_of(wordings, pools)


def medquad_answer(row: dict[str, Any], focus: str) -> str:
    return f"I have opened the library's page on {focus}, at the section '{row['qtype']}'."


def medquad() -> list[Shape]:
    questions = rows("domain/medquad.jsonl")
    wordings = {row["text"].replace(row["focus"], "{focus}"): medquad_answer(row, "{focus}") for row in questions}
    return shapes_of(wordings, {"focus": {row["focus"] for row in questions}})


def choose_shapes(chooser: random.Random) -> list[Shape]:
    """In order of popularity. One in each five is a trap."""
    shapes = medquad()
    half = (SHAPES - len(shapes)) // 2
    shapes += chooser.sample(snips(), half)
    shapes += chooser.sample(advising(), SHAPES - len(shapes))
    chooser.shuffle(shapes)
    for first, trap in zip(range(0, SHAPES, 5), itertools.cycle(TRAPS)):
        shapes[first + chooser.randrange(5)].trap = trap
    for shape in shapes:
        shape.tenants = tuple(TENANTS) if chooser.random() < COMMON_SHARE else (chooser.choice(list(TENANTS)),)
    return shapes


@dataclass
class Request:
    seconds: int  # From `START`.
    tenant: str
    kind: str  # "plain", "once", or a trap.
    prompt: str
    answer: str

    def answer_that_day(self) -> str:
        return self.answer.replace(TODAY, f"{START + datetime.timedelta(seconds=self.seconds):%A %d %B}")


def requests(count: int, seed: int) -> Iterator[Request]:
    chooser = random.Random(seed)
    shapes = choose_shapes(chooser)
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, SHAPES + 1)))
    sentences = [row["text"] for row in rows("intent/clinc150_train.jsonl")]
    for i in range(count):
        seconds = i * DAYS * 86400 // count
        if chooser.random() < ONCE_SHARE:
            prompt = ", and ".join(chooser.sample(sentences, 2))
            yield Request(seconds, chooser.choice(list(TENANTS)), "once", prompt, f"Noted as {digest(prompt):08x}.")
        else:
            shape = chooser.choices(shapes, cum_weights=zipf)[0]
            yield Request(seconds, chooser.choice(shape.tenants), shape.trap or "plain", *shape.draw(chooser))


def unaltered() -> dict[str, list[tuple[str, str]]]:
    """Each set's own prompts, once each and in its own order."""
    queries = {row["label"]: row["response_template"] for row in rows("slots/advising_responses.jsonl")}
    return {
        "Advising": [
            (r["text"], fill(queries[r["label"]], r["slots"])) for r in rows("slots/advising_questions.jsonl")
        ],
        "SNIPS": [
            (row["text"], json.dumps({"intent": row["label"], "slots": {s["name"]: s["value"] for s in row["slots"]}}))
            for row in rows("slots/snips_train.jsonl")
        ],
        "MedQuAD": [(row["text"], medquad_answer(row, row["focus"])) for row in rows("domain/medquad.jsonl")],
    }
