"""Makes batches, and reads their results."""

import json

import openai

from support.backend import completion
from support.gate import CHAT, KEY, chat, until


def sdk(gate, key=KEY):
    return openai.OpenAI(base_url=gate.url + "/v1", api_key=key, max_retries=0, _strict_response_validation=True)


def line(custom_id, body=None, url=CHAT):
    return json.dumps(
        {"custom_id": str(custom_id), "method": "POST", "url": url, "body": body or chat(f"ask {custom_id}")}
    )


def start(gate, content, endpoint=CHAT, **more):
    content = content if isinstance(content, bytes) else "\n".join(content).encode()
    file = sdk(gate).files.create(file=("in.jsonl", content), purpose="batch")
    return sdk(gate).batches.create(input_file_id=file.id, endpoint=endpoint, completion_window="24h", **more)


def state(gate, batch):
    return gate.call(f"/v1/batches/{batch.id}").json


def ended(gate, batch):
    until(lambda: state(gate, batch)["status"] in ("completed", "failed", "expired", "cancelled"), 120)
    return sdk(gate).batches.retrieve(batch.id)


def rows(gate, file_id):
    return [json.loads(text) for text in sdk(gate).files.content(file_id).text.splitlines()]


def prompt_of(call):
    return call.json["messages"][0]["content"]


def echo(call):
    call.reply(json.dumps(completion("re: " + prompt_of(call)), indent=1).encode())
