"""Sends a large body straight to a node, for `linegate.client`."""

import contextlib
import functools
import socket
import ssl
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any

import anyio
import httpcore2
import httpx2
from httpcore2._backends.anyio import AnyIOStream
from httpcore2._backends.sync import SyncStream

_CONNECT_S = 4.0  # A SYN that is lost is sent again after 1 s, and after 3.
_REST_S = 60  # After a node could not be reached, or a gate turned out to have no direct path.
# The ordinary path would refuse the body for the same reason.
_FINAL = {402, 403, 429, 503}
# After these the node may still be working, so the request is not sent again.
_OUT_OF_PATIENCE = httpx2.ReadTimeout


@contextlib.contextmanager
def _marked(host: str, dscp: int) -> Iterator[socket.socket]:
    """A socket to connect in the block. httpcore sets options only after the SYN, which a switch would drop."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with contextlib.ExitStack() as on_failure:
        try:
            made = on_failure.enter_context(socket.socket(family))
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if family == socket.AF_INET:
                made.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, dscp << 2)
            else:
                made.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, dscp << 2)
            yield made
        except OSError as error:
            raise httpcore2.ConnectError(error) from error
        on_failure.pop_all()


@dataclass
class _Dialler(httpcore2.SyncBackend):
    dscp: int

    def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore2.NetworkStream:
        with _marked(host, self.dscp) as made:
            made.settimeout(_CONNECT_S)
            made.connect((host, port))
        return SyncStream(made)


@dataclass
class _AsyncDialler(httpcore2.AsyncNetworkBackend):
    dscp: int

    async def connect_tcp(self, host: str, port: int, *_: Any, **__: Any) -> httpcore2.AsyncNetworkStream:
        with _marked(host, self.dscp) as made, anyio.fail_after(_CONNECT_S):
            made.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                made.connect((host, port))
            await anyio.wait_writable(made)
            made.getpeername()  # It fails unless the connection was made.
        return AnyIOStream(await anyio.abc.SocketStream.from_socket(made))


@functools.lru_cache(maxsize=256)
def _trusting(certificate: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if certificate:
        context.load_verify_locations(cadata=certificate)
    return context


class _Transport(httpx2.HTTPTransport):
    def __init__(self, grant: dict[str, Any]) -> None:
        context = _trusting(grant.get("certificate", ""))
        self._pool = httpcore2.ConnectionPool(context, network_backend=_Dialler(grant["dscp"]))


class _AsyncTransport(httpx2.AsyncHTTPTransport):
    def __init__(self, grant: dict[str, Any]) -> None:
        context = _trusting(grant.get("certificate", ""))
        self._pool = httpcore2.AsyncConnectionPool(context, network_backend=_AsyncDialler(grant["dscp"]))


@dataclass
class Rest:
    """Until when one gate is not asked for flows."""

    until: float = 0

    def take(self, seconds: float) -> None:
        self.until = time.monotonic() + seconds


@dataclass
class Flow:
    """One try at the direct path. Each way of sending it gives None if the request is to go through the gate."""

    request: httpx2.Request
    base_url: str
    path: str
    stamp: str
    rest: Rest

    def _to_gate(self, method: str, path: str) -> httpx2.Request:
        headers = self.request.headers.copy()
        headers["Content-Length"] = "0"
        headers["Linegate-Stamp"] = self.stamp
        url = f"{self.base_url}/flows{path}"
        return httpx2.Request(method, url, headers=headers, extensions=self.request.extensions)

    def _to_node(self, grant: dict[str, Any]) -> httpx2.Request:
        # The node is never shown the key.
        headers = [(name, value) for name, value in self.request.headers.multi_items() if name.startswith("anthropic-")]
        headers += [("Content-Type", "application/json"), ("Linegate-Ticket", grant["ticket"]), ("Connection", "close")]
        timeout = self.request.extensions.get("timeout", {}) | {"connect": _CONNECT_S}
        url = httpx2.URL(grant["url"] + self.path, query=self.request.url.query or None)
        return httpx2.Request(
            "POST", url, headers=headers, content=self.request.content, extensions={"timeout": timeout}
        )

    def _declined(self, admitted: httpx2.Response) -> httpx2.Response | None:
        if admitted.status_code in _FINAL:
            return self._own(admitted)
        if admitted.status_code == 409 and (seconds := admitted.headers.get("Retry-After", "")).isdecimal():
            self.rest.take(int(seconds))
        # An unknown model is also a 404, but only a gate with no such path calls it this.
        elif b'"not_found"' in admitted.content:
            self.rest.take(_REST_S)
        return None

    def _own(self, response: httpx2.Response) -> httpx2.Response:
        response.request = self.request
        return response

    def go(self, to_gate: Callable[[httpx2.Request], httpx2.Response]) -> httpx2.Response | None:
        """The reply is still to be read."""
        admitted = to_gate(self._to_gate("POST", self.path))
        if admitted.status_code != 201:
            return self._declined(admitted)
        grant = admitted.json()
        try:
            reply = httpx2.Client(transport=_Transport(grant)).send(self._to_node(grant), stream=True)
            if "Linegate-Resend" not in reply.headers:
                return self._own(reply)
            reply.close()
        except _OUT_OF_PATIENCE:
            raise
        except httpx2.TransportError:
            self.rest.take(_REST_S)
        # Otherwise the request would wait behind its own hold and slot.
        to_gate(self._to_gate("DELETE", f"/{grant['id']}"))
        return None

    async def go_async(self, to_gate: Callable[[httpx2.Request], Awaitable[httpx2.Response]]) -> httpx2.Response | None:
        admitted = await to_gate(self._to_gate("POST", self.path))
        if admitted.status_code != 201:
            return self._declined(admitted)
        grant = admitted.json()
        try:
            reply = await httpx2.AsyncClient(transport=_AsyncTransport(grant)).send(self._to_node(grant), stream=True)
            if "Linegate-Resend" not in reply.headers:
                return self._own(reply)
            await reply.aclose()
        except _OUT_OF_PATIENCE:
            raise
        except httpx2.TransportError:
            self.rest.take(_REST_S)
        await to_gate(self._to_gate("DELETE", f"/{grant['id']}"))
        return None
