"""Converts a Llama-architecture model from safetensors to GGUF with 8-bit weights."""

import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

FORMAT_VERSION = 1
"""Raise this when the output changes, so that cached files are made again."""

ADVICE = "name a GGUF file of it instead, as owner/repo/file.gguf"
Q8 = gguf.GGMLQuantizationType.Q8_0
Json = dict[str, Any]


class ModelError(Exception):
    """A message for the person who named the model."""


def check_config(config: Json) -> None:
    if config.get("model_type") != "llama":
        raise ModelError(
            f"only Llama-architecture models are converted, and this is {config.get('model_type')}; {ADVICE}"
        )
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default" or config.get("quantization_config"):
        raise ModelError(f"models with scaled positions or quantised weights are not converted; {ADVICE}")


def splitting_rule(tokenizer: Json) -> str:
    """llama.cpp's name for the way the tokenizer cuts text into words."""
    pre = tokenizer.get("pre_tokenizer") or {}
    steps = [step.get("type") for step in pre.get("pretokenizers", [pre])]
    if tokenizer["model"].get("type") == "BPE":
        if steps == ["Digits", "ByteLevel"]:
            return "smollm"
        if steps == ["ByteLevel"]:
            return "gpt-2"
    raise ModelError(f"this model's kind of tokenizer is not converted; {ADVICE}")


def tensors_in(file: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """A safetensors file is the length of a JSON index, that index, and the data. NumPy has no bfloat16."""
    data = np.memmap(file, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name == "__metadata__" or name.endswith("inv_freq"):
            continue
        first, last = entry["data_offsets"]
        raw = data[start + first : start + last]
        if entry["dtype"] == "BF16":
            values = (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
        else:
            values = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]]).astype(np.float32)
        yield name, np.asarray(values).reshape(entry["shape"])


def interleaved(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face rotates the two halves of a head against each other; llama.cpp rotates neighbouring rows."""
    return weights.reshape(heads, 2, -1, *weights.shape[1:]).swapaxes(1, 2).reshape(weights.shape)


def add_vocabulary(writer: gguf.GGUFWriter, config: Json, tokenizer: Json) -> None:
    tokens = [f"[PAD{number}]" for number in range(config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for token, number in tokenizer["model"]["vocab"].items():
        tokens[number], kinds[number] = token, gguf.TokenType.NORMAL
    for added in tokenizer.get("added_tokens", []):
        tokens[added["id"]] = added["content"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitting_rule(tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    ends = config["eos_token_id"]
    writer.add_eos_token_id(ends[-1] if isinstance(ends, list) else ends)
    writer.add_add_bos_token(False)


def convert(
    name: str, config: Json, tokenizer: Json, template: str, weight_files: Callable[[], list[Path]], target: Path
) -> None:
    """`weight_files` is called only once everything else is known to be convertible."""
    heads = config["num_attention_heads"]
    key_heads = config.get("num_key_value_heads") or heads
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base((config.get("rope_parameters") or config).get("rope_theta", 10000.0))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_chat_template(template)
    add_vocabulary(writer, config, tokenizer)

    files = weight_files()
    print(f"Converting {name} for llama-server, once", file=sys.stderr)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for file in files:
        for source_name, weights in tensors_in(file):
            tensor_name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
            if tensor_name is None:
                raise ModelError(f"{file} holds {source_name}, which is no part of a Llama model; {ADVICE}")
            if ".q_proj." in source_name or ".k_proj." in source_name:
                weights = interleaved(weights, heads if ".q_proj." in source_name else key_heads)
            if weights.ndim == 2 and weights.shape[1] % gguf.GGML_QUANT_SIZES[Q8][0] == 0:
                writer.add_tensor(tensor_name, gguf.quantize(weights, Q8), raw_dtype=Q8)
            else:
                writer.add_tensor(tensor_name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
