"""Writes GGUF files with random weights: a Llama of a megabyte, and LoRA adapters for any Llama."""

from pathlib import Path

import gguf
import numpy as np
from numpy.typing import NDArray


def write(writer: gguf.GGUFWriter, tensors: dict[str, NDArray[np.float64]]) -> None:
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_tiny_model(path: Path) -> Path:
    width, layers = 64, 2
    silent = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    words = [f"▁w{number}" for number in range(256)]
    kinds = [gguf.TokenType.UNKNOWN] + [gguf.TokenType.CONTROL] * 2 + [gguf.TokenType.BYTE] * 256
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(width)
    writer.add_head_count(2)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(silent + words)
    writer.add_token_types(kinds + [gguf.TokenType.NORMAL] * len(words))

    random = np.random.default_rng(1)
    output = random.normal(size=(len(silent) + len(words), width))
    output[: len(silent)] = 0  # So that it says only words.
    tensors = {"token_embd.weight": random.normal(size=output.shape), "output.weight": output}
    tensors["output_norm.weight"] = np.ones(width)
    for layer in range(layers):
        for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
            tensors[f"blk.{layer}.{part}.weight"] = random.normal(size=(width, width)) / 8
        for part in ("attn_norm", "ffn_norm"):
            tensors[f"blk.{layer}.{part}.weight"] = np.ones(width)
    write(writer, tensors)
    return path


def write_adapter(path: Path, base: Path, seed: int, rank: int = 8) -> Path:
    random = np.random.default_rng(seed)
    tensors = {}
    for tensor in gguf.GGUFReader(base).tensors:
        if tensor.name.endswith(("attn_q.weight", "attn_v.weight")):
            inputs, outputs = map(int, tensor.shape)
            tensors[f"{tensor.name}.lora_a"] = random.normal(size=(rank, inputs)) / inputs**0.5
            tensors[f"{tensor.name}.lora_b"] = random.normal(size=(outputs, rank))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, rank)
    write(writer, tensors)
    return path
