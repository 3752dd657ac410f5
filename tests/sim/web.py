"""A small loopback HTTP server and forwarder that keep paths and headers as sent, so that signatures survive."""

import http.client
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str] = field(default_factory=dict)
    """With names in lower case."""
    body: bytes = field(default=b"", repr=False)

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    cut_after: int | None = None
    """Close the connection once this many bytes of the body are sent."""


class HangUp(Exception):
    """Close the connection without a reply."""


ReadBody = Callable[[int | None], bytes]
"""Reads a request's body, or at most the given number of bytes of it."""

Handler = Callable[[Request, ReadBody], Reply]


def forward(request: Request, address: str) -> Reply:
    with closing(http.client.HTTPConnection(address, timeout=120)) as connection:
        connection.connect()
        # A server may refuse a request, and close, before it has read the body.
        with suppress(BrokenPipeError, ConnectionResetError):
            chunked = "transfer-encoding" in request.headers
            connection.request(
                request.method, request.target, request.body or None, request.headers, encode_chunked=chunked
            )
        response = connection.getresponse()
        headers = {name.lower(): value for name, value in response.getheaders()}
        for name in ("connection", "transfer-encoding"):
            headers.pop(name, None)
        return Reply(response.status, response.read(), headers)


class WebServer(ThreadingHTTPServer):
    """Serves `handler` from a thread until `close`. What the handler raises is added to `bugs`."""

    request_queue_size = 512

    def __init__(self, handler: Handler, bugs: list[str]) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.handler = handler
        self.bugs = bugs
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.connections: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            self.bugs.append(traceback.format_exc())

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: WebServer

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def _serve(self) -> None:
        headers = {name.lower(): ",".join(self.headers.get_all(name, [])) for name in self.headers}
        try:
            self._send(self.server.handler(Request(self.command, self.path, headers), self._read_body))
        except HangUp:
            self.close_connection = True

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = _serve

    def _read_body(self, limit: int | None) -> bytes:
        if "transfer-encoding" not in self.headers:
            size = int(self.headers.get("content-length", 0))
            return self._read(size if limit is None else min(size, limit))
        body = bytearray()
        while limit is None or len(body) < limit:
            if not (line := self.rfile.readline()):
                raise HangUp
            if not (size := int(line.partition(b";")[0], 16)):
                while self.rfile.readline().strip():
                    pass
                break
            body += self._read(size + 2)[:-2]
        return bytes(body[:limit])

    def _read(self, size: int) -> bytes:
        if len(data := self.rfile.read(size)) < size:
            raise HangUp
        return data

    def _send(self, reply: Reply) -> None:
        head = self.command == "HEAD"
        length = {"content-length": str(len(reply.body))}
        self.send_response_only(reply.status)
        for name, value in (length | reply.headers if head else reply.headers | length).items():
            self.send_header(name, value)
        self.end_headers()
        if not head:
            self.wfile.write(reply.body[: reply.cut_after])
        if reply.cut_after is not None:
            raise HangUp
