"""Routes, tenants and prompts for the tests of stamps and clients."""

import json

from support.gate import KEY, OTHER_KEY, ROOT

SIBLING_KEY = "sibling-key-0123456789"
NARROW_KEY = "narrow-key-0123456789"
BROKE_KEY = "broke-key-0123456789"
TENANTS = {
    "acme": {"agents": {"bot": {"key": KEY}, "sibling": {"key": SIBLING_KEY}}},
    "other": {"lines": ["A", "B"], "agents": {"bot": {"key": OTHER_KEY}}},
    "narrow": {"models": ["auto"], "agents": {"bot": {"key": NARROW_KEY}}},
    "broke": {"credit": 0, "agents": {"bot": {"key": BROKE_KEY}}},
}
MEDICAL = "What dose of ibuprofen is safe for a child with a fever?"
CODE = "Write a Python function that sorts a list of strings by length"
LEGAL = "Can my landlord evict me without notice if I break the lease contract?"
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def routes():
    backends = {"medical": "main", "code": "main", "legal": "frontier", "unknown": "frontier"}
    return {
        name: {"backend": backend, "examples": str(ROOT / f"examples/routes/{name}.txt")}
        for name, backend in backends.items()
    }


def pack_of(gate, key=KEY):
    """The manifest and the bytes of the pack that this key is given."""
    manifest, _, pack = gate.call("/v1/pack", key=key).body.split(b"\n", 2)
    return json.loads(manifest), pack


def violations(gate):
    return gate.admin("/v1/violations").json["violations"]
