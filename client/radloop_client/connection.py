"""Talking to a server: signing in, trying again, errors and pages. It knows no route."""

import ssl
import time
from collections.abc import Callable, Sized
from typing import IO, Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx2
from pydantic import TypeAdapter

from radloop.errors import Invalid, RadloopError, Unavailable
from radloop_client.local import find_server

T = TypeVar("T")
_NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # trusts nobody, and takes no time to load
_PAGE_SIZE = 1000


class ApiError(RadloopError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Connection:
    def __init__(self, url: str | None = None, token: str | None = None, *, patience: float = 15) -> None:
        if url is None:
            url, found = find_server()
            token = token or found
        if not token or not token.isascii() or not url.startswith(("http://", "https://")):
            raise Invalid("The client needs a URL that starts with http:// or https://, and a token.")
        self.url = url.rstrip("/")
        self._patience = patience
        self.http = httpx2.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token.strip()}"},
            verify=ssl.create_default_context()
            if url.startswith("https://")
            else _NO_TLS,  # the system's authorities
            timeout=httpx2.Timeout(1800, connect=5),
            # A proxy from the environment must not be handed images that are meant for this machine.
            trust_env=urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.http.close()

    def request(self, method: str, path: str, *, repeatable: bool = True, **options: Any) -> httpx2.Response:
        """`path` is below /api/v1. Raises `ApiError` for an error reply."""
        deadline = time.monotonic() + (self._patience if repeatable else 0)
        while True:
            try:
                response = self.http.request(method, path, **options)
            except httpx2.TransportError as error:
                if time.monotonic() >= deadline:
                    raise self._unreachable(error) from error
            else:
                if response.status_code not in (502, 503, 504) or time.monotonic() >= deadline:
                    return _checked(response)
            time.sleep(0.5)

    def download(self, path: str, into: IO[bytes], **params: str | bool) -> None:
        try:
            with self.http.stream("GET", path, params=params) as response:
                into.writelines(_checked(response).iter_bytes())
        except httpx2.TransportError as error:
            raise self._unreachable(error) from error

    def _call(self, kind: type[T], method: str, path: str, **options: Any) -> T:
        return TypeAdapter(kind).validate_json(self.request(method, path, **options).content)

    def _page(self, kind: type[T], path: str, size: int, earlier: Sized) -> T:
        return self._call(kind, "GET", path, params={"limit": size, "offset": len(earlier)})

    def _unreachable(self, error: Exception) -> Unavailable:
        return Unavailable(f"The connection to {self.url} failed: {error}")


def all_pages(page: Callable[[int, list[T]], list[T]], limit: int | None = None) -> list[T]:
    """`page` takes a page's size, and the items so far."""
    items: list[T] = []
    while True:
        size = _PAGE_SIZE if limit is None else min(_PAGE_SIZE, limit - len(items))
        found = page(size, items)
        items += found
        if len(found) < size or len(items) == limit:
            return items


def _checked(response: httpx2.Response) -> httpx2.Response:
    if response.is_success:
        return response
    response.read()
    is_problem = response.headers.get("content-type") == "application/problem+json"
    detail = (
        response.json()["detail"]
        if is_problem
        else f"The server answered {response.status_code} {response.reason_phrase}."
    )
    raise ApiError(response.status_code, detail)
