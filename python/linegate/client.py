"""Classifies and stamps requests where they are made.

    gate = openai.OpenAI(base_url=URL, api_key=KEY, http_client=linegate.client.HttpClient())

`AsyncHttpClient` does the same for `AsyncOpenAI`, and `Stamper` for any other way of sending.
"""

import contextlib
import logging
import os
import sys
import threading
import time
import weakref
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

try:
    import httpx2

    from linegate import _client, _direct
except ImportError as missing:
    missing.msg += "; install the client with: pip install '.[client]' -Ccmake.define.LINEGATE_CLIENT=ON"
    raise

__all__ = ["AsyncHttpClient", "HttpClient", "Options", "Stamper"]

_STAMP = "Linegate-Stamp"
# Each key has its own copy of a pack. Beyond this many, a key is not stamped until another has lain idle.
_KEYS_MAX = 16
_IDLE_S = 600
# As the official SDKs set up their own.
_SDK_DEFAULTS: dict[str, Any] = {
    "follow_redirects": True,
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
}
_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Options:
    public_key: str | os.PathLike[str] = ""
    """The gate's pack-key.pub. With it, a pack from any other signer is refused."""
    ca: str | os.PathLike[str] = ""
    """The authorities to trust when the pack is fetched over https."""
    cache: str | os.PathLike[str] = ""
    """A file in which the pack is kept between runs."""
    refresh: float = 60
    """Seconds between asking the gate for news, while there are requests."""
    answer_locally: bool = False
    """Whether a fresh template answers with no network."""
    direct_bytes: int | None = 1 << 20
    """A body of this size or more goes straight to a node, if the gate offers that. None is never."""


class Stamper:
    """Stamps for one gate and key. Its pack arrives in the background. Any thread may use it."""

    def __init__(self, base_url: str, api_key: str, options: Options | None = None) -> None:
        given = options or Options()
        files = os.fspath(given.public_key), os.fspath(given.ca), os.fspath(given.cache)
        direct_bytes = sys.maxsize if given.direct_bytes is None else given.direct_bytes
        self._arguments = (str(base_url), api_key, *files, float(given.refresh), given.answer_locally, direct_bytes)
        self._by_process = {os.getpid(): _client.open(*self._arguments)}
        # A refresh must end before the libraries under it are torn down.
        weakref.finalize(self, self._by_process.clear)
        self._logged = ""
        self._rest = _direct.Rest()

    def _native(self) -> _client.Client:
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(process, _client.open(*self._arguments))

    @property
    def pack(self) -> str | None:
        """The id of the pack in hand."""
        return self._native().pack_id() or None

    def refresh(self) -> None:
        """Asks the gate now, and waits. Raises ConnectionError, and keeps what it had, if that fails."""
        if trouble := self._native().refresh():
            raise ConnectionError(trouble)

    def stamp(self, body: bytes, path: str = "/chat/completions") -> str:
        """The value of Linegate-Stamp for exactly these bytes. `path` is what follows /v1."""
        return self._prepare(path, body, may_answer=False)[0]

    def _prepare(self, path: str, body: bytes, may_answer: bool) -> tuple[str, bool, bytes, str, str, str]:
        native = self._native()
        trouble = native.trouble()
        if trouble and not self._logged:
            _log.warning("going on without news from the gate: %s", trouble)
        self._logged = trouble
        return native.prepare(path, body, may_answer)


class _Stampers:
    """One for each gate and key that the requests of an HTTP client name."""

    def __init__(self, options: Options | None) -> None:
        self._options = options
        self._known: dict[tuple[str, str], Stamper] = {}
        self._used: dict[tuple[str, str], float] = {}
        self._lock = threading.Lock()

    def get(self, base_url: str, key: str) -> Stamper | None:
        name, now = (base_url, key), time.monotonic()
        with self._lock:
            if name not in self._known:
                for idle in [other for other, used in self._used.items() if now - used > _IDLE_S]:
                    del self._known[idle], self._used[idle]
                if len(self._known) == _KEYS_MAX:
                    return None
                self._known[name] = Stamper(base_url, key, self._options)
            self._used[name] = now
            return self._known[name]

    def prepare(self, request: httpx2.Request) -> httpx2.Response | _direct.Flow | None:
        """Stamps a request. Returns its reply if it need not be sent, or a flow if it may go straight to a node."""
        headers, url = request.headers, request.url
        # One that is sent again may have been changed since, and an old stamp could then be a lie.
        headers.pop(_STAMP, None)
        prefix, v1, path = url.path.rpartition("/v1/")
        key = headers.get("Authorization", "").removeprefix("Bearer ") or headers.get("X-Api-Key")
        if request.method != "POST" or not v1 or not key or not isinstance(request.stream, httpx2.ByteStream):
            return None
        base_url = f"{url.scheme}://{url.netloc.decode()}{prefix}/v1"
        stamper = self.get(base_url, key)
        if not stamper:
            return None
        may_answer = "Cache-Control" not in headers
        stamp, audit, reply, content_type, template, outlined = stamper._prepare(f"/{path}", request.read(), may_answer)
        if reply:
            fields = {"Content-Type": content_type, "Linegate-Line": "A", "Linegate-Template": template}
            response = httpx2.Response(200, headers=fields, content=reply, request=request)
            response.elapsed = timedelta()
            return response
        if stamp:
            headers[_STAMP] = stamp
        if audit:
            headers["Cache-Control"] = "no-cache"
        if outlined and time.monotonic() >= stamper._rest.until:
            return _direct.Flow(request, base_url, f"/{path}", outlined, stamper._rest)
        return None


class _Stamping:
    def __init__(self, options: Options | None = None, **httpx_options: Any) -> None:
        self._stampers = _Stampers(options)
        super().__init__(**_SDK_DEFAULTS | httpx_options)

    def stamper(self, base_url: str | httpx2.URL, api_key: str) -> Stamper:
        """The one that this client's requests to that gate use, so that its pack can be awaited."""
        if stamper := self._stampers.get(str(httpx2.URL(str(base_url))).rstrip("/"), api_key):
            return stamper
        raise ValueError(f"one HTTP client stamps for at most {_KEYS_MAX} keys")


class HttpClient(_Stamping, httpx2.Client):
    """For the `http_client` of `OpenAI` or `Anthropic`. Keyword arguments are those of `httpx2.Client`."""

    def send(self, request: httpx2.Request, *, stream: bool = False, **more: Any) -> httpx2.Response:
        to_gate = super().send
        way = self._stampers.prepare(request)
        reply = way.go(lambda asked: to_gate(asked, **more)) if isinstance(way, _direct.Flow) else way
        if reply and not stream and not reply.is_closed:
            with contextlib.closing(reply):
                reply.read()
        return reply or to_gate(request, stream=stream, **more)


class AsyncHttpClient(_Stamping, httpx2.AsyncClient):
    """For the `http_client` of `AsyncOpenAI` or `AsyncAnthropic`. Stamping never waits for the network."""

    async def send(self, request: httpx2.Request, *, stream: bool = False, **more: Any) -> httpx2.Response:
        to_gate = super().send
        way = self._stampers.prepare(request)
        reply = await way.go_async(lambda asked: to_gate(asked, **more)) if isinstance(way, _direct.Flow) else way
        if reply and not stream and not reply.is_closed:
            async with contextlib.aclosing(reply):
                await reply.aread()
        return reply or await to_gate(request, stream=stream, **more)
