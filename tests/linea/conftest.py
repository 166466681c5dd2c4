import pytest
from support.backend import answer_chat


@pytest.fixture
def model(make_backend):
    """A backend whose answer is `model.says(prompt)`."""
    backend = make_backend(lambda call: answer_chat(call, backend.says(call.json["messages"][-1]["content"])))
    backend.says = lambda _: f"answer {len(backend.calls)}"
    return backend
