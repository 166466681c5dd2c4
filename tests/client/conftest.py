import pytest
from support.gate import config_for
from support.stamps import TENANTS, routes


@pytest.fixture
def config(backend):
    made = config_for(backend, routes=routes(), tenants=TENANTS, classifier={"escalate": False})
    both = {"url": backend.url, "dialect": ["openai", "anthropic"], "price": {"input": 1, "output": 1}}
    made["backends"] = {"main": both | {"line": "B", "kv_cache": 1000}, "frontier": both | {"line": "C"}}
    return made


@pytest.fixture
def gate(make_gate, config):
    return make_gate(config)
