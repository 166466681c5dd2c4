"""Prints the path of a GGUF file that llama-server can load, downloading and converting the model if need be."""

import argparse
import fcntl
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from llama_to_gguf import FORMAT_VERSION, ModelError, check_config, convert

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LINEGATE = Path(__file__).resolve().parent.parent / "build/bin/linegate"
EXIT_BAD_INPUT = 2

Source = Callable[[str], Path]
"""Gives a file of the model by its name, or raises AbsentError."""


class AbsentError(ModelError):
    """The model has no file of this name."""


def hub_file(repository: str, name: str) -> Path:
    if not LINEGATE.exists():
        raise ModelError(f"{LINEGATE} is missing; run ./run build first")
    done = subprocess.run(
        [LINEGATE, "fetch", "--if-present", "--", repository, name], stdout=subprocess.PIPE, text=True
    )
    if done.returncode != 0:
        raise ModelError(f"{repository}: the download failed")
    if not done.stdout.strip():
        raise AbsentError(f"{repository} has no {name}; check the name, and set HF_TOKEN for a private or gated model")
    return Path(done.stdout.rstrip("\n"))


def local_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise AbsentError(f"{folder} has no {name}")
    return folder / name


def weight_files(source: Source) -> list[Path]:
    try:
        return [source("model.safetensors")]
    except AbsentError as absent:
        try:
            index = json.loads(source("model.safetensors.index.json").read_bytes())
        except AbsentError:
            raise absent from None
    return [source(name) for name in sorted(set(index["weight_map"].values()))]


def chat_template(source: Source) -> str:
    template = json.loads(source("tokenizer_config.json").read_bytes()).get("chat_template")
    if isinstance(template, list):
        return str(next(entry["template"] for entry in template if entry["name"] == "default"))
    try:
        return str(template or source("chat_template.jinja").read_text(encoding="utf-8"))
    except AbsentError:
        raise ModelError("the model has no chat template; choose an instruction-tuned one") from None


def converted(name: str, identity: str, source: Source) -> Path:
    """Converts once. Another process that wants the same model waits for this one."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "linegate/chat"
    digest = hashlib.sha256(f"{FORMAT_VERSION} {identity}".encode()).hexdigest()[:8]
    target = cache / f"{name}-{digest}.gguf"
    if target.exists():
        return target
    cache.mkdir(parents=True, exist_ok=True)
    with target.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            # The small files come first, so that a model that cannot be converted is refused before its weights move.
            config = json.loads(source("config.json").read_bytes())
            check_config(config)
            tokenizer = json.loads(source("tokenizer.json").read_bytes())
            template = chat_template(source)
            draft = target.with_suffix(".part")
            convert(name, config, tokenizer, template, lambda: weight_files(source), draft)
            draft.replace(target)
    return target


def gguf_of(model: str) -> Path:
    path = Path(model).expanduser().absolute()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{model} is not a GGUF file; for safetensors, name the folder")
        return path
    if path.is_dir():
        files = sorted((file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in path.iterdir())
        return converted(path.resolve().name, f"{path} {files}", lambda name: local_file(path, name))

    parts = model.split("/")
    if len(parts) < 2 or model.startswith(("/", ".", "~")) or (len(parts) > 2) != model.endswith(".gguf"):
        raise ModelError(
            f"{model}: no such file or folder; a model on Hugging Face is owner/repo or owner/repo/file.gguf"
        )
    if len(parts) > 2:
        return hub_file("/".join(parts[:2]), "/".join(parts[2:]))
    return converted(parts[1], model, lambda name: hub_file(model, name))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model",
        nargs="?",
        default=DEFAULT_MODEL,
        help="a .gguf file, a folder of safetensors, owner/repo or owner/repo/file.gguf (default: %(default)s)",
    )
    model = parser.parse_args().model
    try:
        print(gguf_of(model))
    except (ModelError, OSError) as error:
        print(error, file=sys.stderr)
        return EXIT_BAD_INPUT
    except (ValueError, KeyError) as error:
        print(f"{model}: one of its files is damaged or incomplete ({error!r})", file=sys.stderr)
        return EXIT_BAD_INPUT
    return 0


if __name__ == "__main__":
    sys.exit(main())
