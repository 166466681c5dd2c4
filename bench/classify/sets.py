"""The public data sets, as rows of text and label, and prompts of set lengths for timing."""

import base64
import json
import random
from collections.abc import Iterable
from pathlib import Path

from tokenizers import Tokenizer

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared/data/text"
Row = tuple[str, str]


def read(name: str) -> list[Row]:
    with (DATA / f"{name}.jsonl").open(encoding="utf-8") as file:
        return [(row["text"], "unknown" if row["label"] == "oos" else row["label"]) for row in map(json.loads, file)]


def write(path: Path, rows: Iterable[Row]) -> Path:
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    return path


def known(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row[1] != "unknown"]


def domain_sources(half: int) -> dict[str, list[Row]]:
    """These sets have no test split. Even rows were used to choose the settings, so only odd rows are tested on."""
    single = [row for name in ("medquad", "tatqa", "mbpp", "gsm8k") for row in read(f"domain/{name}")[half::2]]
    domains = {label for _, label in single}
    return {"single-subject sets": single, "MMLU": [row for row in read("domain/mmlu")[half::2] if row[1] in domains]}


def example_routes() -> list[Row]:
    files = sorted((ROOT / "examples/routes").glob("*.txt"))
    return [(line, file.stem) for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def strangers() -> dict[str, list[Row]]:
    """Kinds of prompt that are in no route."""
    kinds = {
        "voice commands": read("slots/snips_val")[1::2],
        "humanities": [row for row in read("domain/mmlu")[1::2] if row[1] == "other"],
    }
    return {kind: [(text, "unknown") for text, _ in rows] for kind, rows in kinds.items()}


def timed_prompts(tokenizer: Tokenizer) -> dict[str, list[str]]:
    """Each kind has too many prompts for the processor to learn their branches."""
    texts = [text for name in ("arena_hard", "gsm8k", "mmlu") for text, _ in read(f"domain/{name}")]
    chance = random.Random(1)
    chance.shuffle(texts)
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
    cyrillic = str.maketrans("abcdefghijklmnopqrstuvwxyz", "абцдефгхийклмнопщрстувшжыз")
    korean = str.maketrans("abcdefghijklmnopqrstuvwxyz", "가나다라마바사아자하고는을이의에서한국어말수있습니요")
    long = [text for text in texts if len(text) > 600][:1000]
    return {
        "32 tokens": [text[: cut.offsets[31][1]] for text, cut in zip(texts, encodings, strict=True) if len(cut) >= 32],
        "over 600 bytes": long,
        "64 KB": [" ".join(chance.sample(texts, 400))[:65536] for _ in range(200)],
        "long Cyrillic": [text.translate(cyrillic) for text in long],
        "long Chinese": ["".join(chr(chance.randrange(0x4E00, 0x7000)) for _ in range(400)) for _ in range(500)],
        "long Korean": [text.translate(korean) for text in long],
        "long base64": [base64.b64encode(chance.randbytes(900)).decode() for _ in range(500)],
    }
