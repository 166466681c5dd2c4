import queue
import threading

import pytest
from support.backend import answer_chat


class Turnstile:
    """An answer for a backend that holds each call until the test lets one go."""

    def __init__(self):
        self.arrived = queue.Queue()
        self.passes = threading.Semaphore(0)

    def __call__(self, call):
        self.arrived.put(call)
        self.passes.acquire(timeout=60)
        answer_chat(call)

    def next(self):
        return self.arrived.get(timeout=30)

    def let(self, count=1):
        self.passes.release(count)


@pytest.fixture
def turnstile():
    made = Turnstile()
    yield made
    made.let(10_000)
