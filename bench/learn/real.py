"""Traffic that was not made for Line A: the public sets as they are, and an extraction task on a real model."""

import json
import os
import random
import subprocess
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.gate import contenders
from bench.gate.contenders import ROOT, Server
from bench.learn import gate, workload

WORDING = "Hello, my parcel {} has not come yet. Where is it?"
CONTEXT = [
    {"role": "system", "content": "Extract the parcel number as JSON."},
    {"role": "user", "content": "Is parcel 40417 lost?"},
    {"role": "assistant", "content": '{"parcel": 40417}'},
    {"role": "user", "content": "Please cancel 88230, thanks."},
    {"role": "assistant", "content": '{"parcel": 88230}'},
]


def unaltered(folder: Path) -> None:
    print(f"\n{'Unaltered set':<16}{'requests':>9}{'Line A':>8}{'cache':>7}{'templates':>11}{'wrong':>7}")
    for name, rows in workload.unaltered().items():
        log = folder / f"{name}.jsonl"
        log.write_text("".join(json.dumps({"prompt": prompt, "answer": answer}) + "\n" for prompt, answer in rows))
        found = json.loads(subprocess.check_output([gate.LINEGATE, "learn", str(log), "--json"]))
        counts = f"{found['cache_hits']:>7}{found['template_hits']:>11}{found['differing']:>7}"
        print(f"{name:<16}{found['requests']:>9,}{found['share']:>8.1%}{counts}")


def extract(port: int, number: int) -> tuple[str, str]:
    """The line, if there is one, and the answer."""
    messages = [*CONTEXT, {"role": "user", "content": WORDING.format(number)}]
    body = json.dumps({"model": "auto", "temperature": 0, "max_tokens": 30, "messages": messages}).encode()
    headers = {"Authorization": f"Bearer {gate.key_of('shop')}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/chat/completions", body, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.headers["Linegate-Line"], json.load(reply)["choices"][0]["message"]["content"]


def extraction(folder: Path, count: int = 1000, rechecked: int = 40) -> None:
    tools = Path(os.environ["CONDA_PREFIX"]) / "bin"
    model = subprocess.check_output([tools / "python", ROOT / "tools/chat_model.py"], text=True).strip()
    port = contenders.free_port()
    options = f"--host 127.0.0.1 --port {port} --parallel 8 --ctx-size 2048 --offline --cache-ram 0"
    with (folder / "log").open("wb") as log:
        command = [str(tools / "llama-server"), "--model", model, *options.split()]
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    config = {"backends": {"local": gate.backend(port)}, "learner": {"min_age": "0s"}}
    numbers = random.Random(1).sample(range(10_000, 100_000), count)
    with (
        gate.started(Server(process, port), folder),
        gate.serving(folder / "extraction", config, {"shop": "private"}) as server,
        ThreadPoolExecutor(8) as pool,
    ):
        contenders.wait_until(lambda: bool(extract(port, 12345)), process)
        replies = list(pool.map(lambda number: extract(server.port, number), numbers))
        hits = [(number, said) for number, (line, said) in zip(numbers, replies, strict=True) if line == "A"]
        same = list(pool.map(lambda hit: extract(port, hit[0])[1] == hit[1], hits[:rechecked]))
    late = sum(line == "A" for line, _ in replies[count * 3 // 4 :]) / (count / 4)
    print(f"\nExtraction with {Path(model).name}, such as {replies[0][1]!r}")
    print(f"  Line A: {len(hits) / count:.1%} of {count:,} requests, and {late:.1%} of the last quarter")
    print(f"  The model gave the same answer for {sum(same)} of the {len(same)} hits that it was asked about")
