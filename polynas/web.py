"""What both servers share: a token, and a bounded queue of requests with bounded bodies."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

SECONDS_FOR_A_BODY, SLOWEST_BYTES_A_SECOND = 20, 100_000
TRY_AGAIN = {"Retry-After": "1"}


def has_token(request: Request, token: str | None) -> bool:
    given = request.headers.get("authorization", "")
    return not token or secrets.compare_digest(given.encode(), f"Bearer {token}".encode())


@dataclass
class RequestQueue:
    """Requests of one kind, of which one is worked on at a time."""

    what: str
    room: int
    largest_body: int

    def __post_init__(self) -> None:
        self.length, self.turn = 0, asyncio.Lock()

    @asynccontextmanager
    async def joined(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the request's body once its turn has come."""
        if (declared := int(request.headers.get("content-length", 0))) > self.largest_body:
            raise self._too_large()
        if self.length >= self.room:
            raise HTTPException(503, f"too many {self.what}s are waiting.", TRY_AGAIN)
        self.length += 1
        try:
            patience = (declared or self.largest_body) / SLOWEST_BYTES_A_SECOND
            async with asyncio.timeout(SECONDS_FOR_A_BODY + patience):
                body = await self._read(request)
            async with self.turn:
                if await request.is_disconnected():
                    raise ClientDisconnect
                yield body
        except (ClientDisconnect, TimeoutError):
            raise HTTPException(408, f"the {self.what} did not arrive whole in time.") from None
        except asyncio.CancelledError:  # uvicorn would answer 500, which no client tries again
            raise HTTPException(503, "the server is stopping.", TRY_AGAIN) from None
        finally:
            self.length -= 1

    async def _read(self, request: Request) -> bytes:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self.largest_body:
                raise self._too_large()
        return bytes(body)

    def _too_large(self) -> HTTPException:
        return HTTPException(413, f"the {self.what} is over {self.largest_body:,} bytes.")
