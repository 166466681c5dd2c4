import json
import unicodedata
from pathlib import Path

import pytest
from tokenizers import Tokenizer

SCRIPTS = [
    "Crème brûlée, naïve façade; ÅNGSTRÖM, Straße, İstanbul, ǅungla, Việt Nam, e\u0301\u0323",
    "ΟΔΥΣΣΕΥΣ και Ёлка, مَرْحَبًا بالعالم، שָׁלוֹם, नमस्ते दुनिया, สวัสดีครับ",
    "今天天气很好。東京タワーへ行きたいです、ガギグ！한국어를 배워요 𠀀豈",
    "tabs\tand\u00a0spaces\u3000zero\u200bwidth\u00adsoft\x00nul\x07bell\x85next\ufffd\u2028end",
    "“quotes” — dashes… ¿qué? €5 ≠ ½ ﬁne Ｆｕｌｌ 😀👍🏽 ≮ `a`",
    "x" * 100 + " " + "x" * 101 + " " + "é" * 100 + " " + "한" * 34,
]


@pytest.fixture(scope="module")
def differences(linegate, routes_pack):
    settings = json.loads(
        Path(linegate.output("fetch", "Xenova/all-MiniLM-L6-v2", "tokenizer.json").strip()).read_bytes()
    )
    (linegate.folder / "tokenizer.json").write_text(json.dumps(settings | {"padding": None, "truncation": None}))
    theirs = Tokenizer.from_file(str(linegate.folder / "tokenizer.json")).compile()

    def compare(texts):
        lines = linegate.output("pack", "tokenize", "--pack", routes_pack, linegate.file({"text": t} for t in texts))
        pairs = zip(texts, map(json.loads, lines.splitlines()), strict=True)
        return [text for text, ours in pairs if ours != list(theirs.encode(text, add_special_tokens=False).ids)]

    return compare


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def test_accents_and_other_scripts_are_split_as_hugging_face_does(differences):
    assert differences(SCRIPTS) == []


def test_so_is_every_character_that_unicode_has_not_reclassified(differences):
    characters = [chr(point) for point in range(1, 0x30000)]
    stable = [c for c in characters if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) not in ("Cn", "Cs")]
    assert differences([f"a{character}b {character}" for character in stable]) == []


def test_so_is_all_the_public_text(differences, public_text):
    rows = [json.loads(line) for file in public_text.rglob("*.jsonl") for line in file.read_bytes().splitlines()]
    texts = sorted(set(strings_in(rows)))
    assert len(texts) > 50_000
    assert differences(texts) == []
