"""What the gate gives its clients to classify with."""

import hashlib
import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from support.gate import CHAT, KEY, LINEGATE, OTHER_KEY, ROOT, chat, config_for, until
from support.stamps import LEGAL, MEDICAL, NARROW_KEY, pack_of, violations


def test_a_pack_is_signed_with_a_key_that_outlasts_a_restart(gate, tmp_path):
    assert gate.call("/v1/pack", key=None).status == 401
    public_key = (gate.folder / "data/pack-key.pub").read_text()
    assert (gate.folder / "data/pack-key.pem").stat().st_mode & 0o077 == 0
    etag = gate.call("/v1/pack").headers["ETag"]
    gate.stop()
    gate.start()
    assert gate.call("/v1/pack", headers={"If-None-Match": f'"0", W/{etag}'}).status == 304

    manifest, signature, pack = gate.call("/v1/pack").body.split(b"\n", 2)
    assert json.loads(manifest)["sha256"] == hashlib.sha256(pack).hexdigest()
    assert f'"{json.loads(manifest)["id"]}"' == etag
    files = {"in": manifest, "sigfile": bytes.fromhex(signature.decode()), "inkey": public_key.encode()}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    verify = "openssl pkeyutl -verify -rawin -pubin -in in -sigfile sigfile -inkey inkey"
    subprocess.run(verify.split(), cwd=tmp_path, check=True, capture_output=True)


def test_a_pack_holds_no_example_and_no_trace_of_a_route_that_is_not_allowed(gate, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        (whole, whole_bytes), (part, part_bytes), *again = pool.map(
            lambda key: pack_of(gate, key), [KEY, OTHER_KEY] * 3
        )
    assert again == [(whole, whole_bytes), (part, part_bytes)] * 2
    for route in ("medical", "legal"):
        examples = (ROOT / f"examples/routes/{route}.txt").read_bytes().splitlines()
        assert not any(example[:30] in whole_bytes for example in examples if example)
    assert part["token_bytes"] == {"medical": 1000, "code": 1000, "main": 1000}
    assert pack_of(gate, NARROW_KEY)[1] == b""

    (tmp_path / "pack").write_bytes(part_bytes)
    (tmp_path / "prompts.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in (MEDICAL, LEGAL)))
    classify = [LINEGATE, "classify", "--pack", "pack", "--fast", "prompts.jsonl"]
    rows = subprocess.check_output(classify, cwd=tmp_path).splitlines()
    assert [json.loads(row)["label"] for row in rows] == ["medical", "unknown"]

    gate.config["routes"]["merger"] = gate.config["routes"].pop("legal") | {"examples": ["Should we buy our rival?"]}
    gate.write_config()
    gate.process.send_signal(signal.SIGHUP)
    until(lambda: "reloaded" in gate.log)
    assert pack_of(gate, OTHER_KEY) == (part, part_bytes)
    assert pack_of(gate)[0]["id"] != whole["id"]

    stale = {"Linegate-Stamp": f'domain="legal", pack="{whole["id"]}"'}
    assert gate.call(CHAT, chat(MEDICAL, "auto"), headers=stale).headers["Linegate-Route"] == "medical"
    assert violations(gate) == []


def test_a_gate_with_no_routes_has_a_pack_with_no_classifier(make_gate, backend):
    gate = make_gate(config_for(backend, {"kv_cache": "40KiB"}))
    manifest, pack = pack_of(gate)
    assert (manifest["token_bytes"], pack) == ({"main": 40960}, b"")
    stamp = {"Linegate-Stamp": f'domain="unknown", pack="{manifest["id"]}"'}
    assert gate.call(CHAT, chat(model="auto"), headers=stamp).status == 200
