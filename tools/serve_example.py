"""Starts a gate whose own node runs a model, and stops it on Ctrl-C. `./run` ends here."""

import argparse
import contextlib
import ctypes
import json
import os
import secrets
import shlex
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
PR_SET_PDEATHSIG = 1


def free_port(preferred: int = 0) -> int:
    try:
        with socket.create_server(("127.0.0.1", preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        return free_port()


@contextlib.contextmanager
def running(command: list[str], environment: dict[str, str], health: str) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a server until the block ends, or until this process dies, and enters once it is healthy."""
    process = subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        while True:
            if process.poll() is not None:
                sys.exit(f"{Path(command[0]).name} did not start")
            with contextlib.suppress(OSError), direct.open(health, timeout=5):
                break
            time.sleep(0.1)
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(10)
        process.kill()


def greet(port: int, settings: dict[str, str]) -> None:
    question = {"role": "user", "content": "What helps a sore throat and a fever?"}
    body = json.dumps({"model": "auto", "max_tokens": 100, "messages": [question]})
    admin, admin_key = f"http://127.0.0.1:{settings['LINEGATE_ADMIN_PORT']}", settings["LINEGATE_ADMIN_KEY"]
    demo = f"{shlex.quote(str(ROOT / 'build/bin/linegate'))} demo-traffic --rate 1 --url {admin}"
    print(
        f"""
Linegate is serving. Ctrl-C stops it.

  Base URL:   http://127.0.0.1:{port}/v1
  Key:        {settings["LINEGATE_KEY"]}
  Admin:      {admin}  with  {admin_key}
  Dashboard:  {admin}/#key={admin_key}

curl -i http://127.0.0.1:{port}/v1/chat/completions -H 'Authorization: Bearer {settings["LINEGATE_KEY"]}' -d '{body}'

To see the dashboard under traffic:
LINEGATE_ADMIN_KEY={admin_key} {demo} --gate-url http://127.0.0.1:{port}
""",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--port", type=int, help="default: 8080, or any free port if that is taken")
    arguments = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, lambda *_: sys.exit(0))

    prepare = [sys.executable, str(ROOT / "tools/chat_model.py"), arguments.model]
    prepared = subprocess.run(prepare, stdout=subprocess.PIPE, text=True, check=False)
    if prepared.returncode != 0:
        sys.exit(prepared.returncode)

    port = arguments.port or free_port(8080)
    settings = {
        "LINEGATE_PORT": str(port),
        "LINEGATE_ADMIN_PORT": str(free_port(port + 1)),
        "LINEGATE_KEY": "lg-" + secrets.token_hex(24),
        "LINEGATE_ADMIN_KEY": "admin-" + secrets.token_hex(24),
        "LINEGATE_MODEL": str(Path(prepared.stdout.strip()).absolute()),
    }
    gate = [str(ROOT / "build/bin/linegate"), "serve", str(ROOT / "examples/linegate.yaml")]
    print("\n==> Starting the model and the gate", file=sys.stderr, flush=True)
    with running(gate, settings, f"http://127.0.0.1:{port}/healthz") as process:
        greet(port, settings)
        process.wait()
        sys.exit("The gate stopped by itself; see above")


if __name__ == "__main__":
    main()
