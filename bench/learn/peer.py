"""GPTCache on a sample of the same traffic, with MiniLM, FAISS and SQLite, and a cache for each tenant."""

import functools
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from gptcache import Cache, Config
from gptcache.adapter import api
from gptcache.manager import manager_factory
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from tokenizers import Tokenizer

from bench.learn import gate, workload

MODEL = "Xenova/all-MiniLM-L6-v2"
THRESHOLDS = {0.8: "its default", 0.95: "strict", 0.99: "stricter"}


def model_file(name: str) -> str:
    return subprocess.check_output([gate.LINEGATE, "fetch", MODEL, name], text=True).strip()


def compare(folder: Path, seed: int, count: int = 2000) -> None:
    onnxruntime.disable_telemetry_events()
    tokenizer = Tokenizer.from_file(model_file("tokenizer.json"))
    tokenizer.no_padding()
    session = onnxruntime.InferenceSession(model_file("onnx/model_quantized.onnx"))

    @functools.cache
    def embed(text: str) -> Any:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, inputs)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    sample = list(workload.requests(count, seed))
    print(f"\nGPTCache, second half of {count:,} requests{'hits':>8}{'wrong hits':>12}{'right, of answerable':>22}")
    for threshold, about in THRESHOLDS.items():
        caches = {tenant: Cache() for tenant in workload.TENANTS}
        for tenant, cache in caches.items():
            data = str(folder / f"{tenant}-{threshold}")
            cache.init(
                pre_embedding_func=get_prompt,
                embedding_func=lambda text, **_: embed(text),
                data_manager=manager_factory("sqlite,faiss", data, vector_params={"dimension": 384}),
                similarity_evaluation=SearchDistanceEvaluation(),
                config=Config(similarity_threshold=threshold, disable_report=True),
            )
        outcomes = []
        for request in sample:
            said, answer = api.get(request.prompt, cache_obj=caches[request.tenant]), request.answer_that_day()
            if said is None:
                api.put(request.prompt, answer, cache_obj=caches[request.tenant])
            outcomes.append((said is not None, said == answer, request.kind == "plain"))
        hit, right, plain = np.array(outcomes[count // 2 :]).T
        name = f"threshold {threshold}, {about}"
        print(f"  {name:<37}{hit.mean():>8.1%}{1 - right[hit].mean():>12.1%}{right[plain].mean():>22.1%}")
