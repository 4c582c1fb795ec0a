"""The server's side. It runs one request at a time, on all its cores, and the others wait."""

import asyncio
import re
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from polynas.container import Container
from polynas.errors import InputError
from polynas.he.backbone import BACKBONE_FILE
from polynas.he.client import key_file
from polynas.he.groups import groups_a_request, groups_in
from polynas.he.host import Host
from polynas.he.runtime.engine import Key
from polynas.he.service.key_store import FullError, Holder, KeyStore
from polynas.he.service.tokens import Tokens
from polynas.text import counted
from polynas.web import TRY_AGAIN, RequestQueue, has_token

UPLOADS = 4  # of keys at once, each of which is tens of megabytes

_KEY_ID = re.compile("[0-9a-f]{32}")


def make_app(
    host: Host, tokens: Tokens, *, clients: int, queue: int, workers: int | None, token: str | None
) -> FastAPI:
    """All clients share `token`, until there are `tokens` of their own."""
    store = KeyStore(host.key_steps, clients)
    uploads = RequestQueue("key", UPLOADS, host.largest_key_file)
    inputs = RequestQueue("input", queue, host.largest_input_file)
    steps = {key_file(step): step for step in host.key_steps}

    async def admit(request: Request) -> str | None:
        """The client's name, if the token is its own."""
        if not tokens.are_needed and has_token(request, token):
            return None
        try:
            name = tokens.name_of(request.headers.get("authorization", "").removeprefix("Bearer "))
        except InputError:  # which would show a stranger the server's folders
            raise HTTPException(500, "the server cannot read its tokens.") from None
        if name is None:
            raise HTTPException(401, "the token is missing or wrong.")
        return name

    async def checked(key_id: str, name: Annotated[str | None, Depends(admit)]) -> Holder:
        if not _KEY_ID.fullmatch(key_id):
            raise HTTPException(404, "a key id has 32 hexadecimal digits.")
        return Holder(name, key_id)

    routes = APIRouter(prefix="/v1", dependencies=[Depends(admit)])

    @routes.get("/client.json")
    async def client_file() -> Response:
        return Response(host.interface.text, media_type="application/json")

    backbone = host.backbone and host.backbone.container.to_bytes()

    @routes.get(f"/{BACKBONE_FILE}")
    async def backbone_file() -> Response:
        if backbone is None:
            raise HTTPException(404, "this model has no backbone.")
        return Response(backbone, media_type="application/octet-stream")

    @routes.get("/clients/{key_id}")
    async def missing_keys(client: Annotated[Holder, Depends(checked)]) -> dict[str, Any]:
        return {"missing": list(map(key_file, store.missing(client)))}

    @routes.put("/clients/{key_id}/keys/{name}", status_code=204)
    async def add_key(
        client: Annotated[Holder, Depends(checked)], name: str, request: Request
    ) -> None:
        def read(body: bytes) -> Key:
            container = Container.from_bytes(body, "public key", name)
            return host.key_in(container, steps[name], client.key_id, name)

        if name not in steps:
            raise HTTPException(404, "this model has no key of that name.")
        with store.held(client):
            async with uploads.joined(request) as body:
                store.add(client, steps[name], await asyncio.to_thread(read, body))

    @routes.post("/clients/{key_id}/predict")
    async def predict(client: Annotated[Holder, Depends(checked)], request: Request) -> Response:
        def run(body: bytes) -> bytes:
            container = Container.from_bytes(body, "encrypted input", "the input")
            host.interface.require_own(container, client.key_id, "the input")
            groups, most = (
                groups_in(container, host.interface, "the input"),
                groups_a_request(host.interface),
            )
            if len(groups) > most:
                raise InputError(f"a request takes at most {counted(most, 'group')} of inputs.")
            return host.run(groups, keys, client.key_id, "the input", workers)

        if store.missing(client):
            raise HTTPException(409, "the server lacks some of this client's keys.")
        with store.held(client) as keys:
            async with inputs.joined(request) as body:
                result = await asyncio.to_thread(run, body)
        return Response(result, media_type="application/octet-stream")

    app = FastAPI(openapi_url=None)
    app.include_router(routes)

    @app.get("/health")
    async def health() -> dict[str, Any]:
        return {"status": "ok", "clients": len(store), "waiting": inputs.length}

    @app.exception_handler(InputError)
    async def refuse(request: Request, error: InputError) -> Response:
        return JSONResponse({"detail": str(error)}, 400)

    @app.exception_handler(FullError)
    @app.exception_handler(MemoryError)
    async def put_off(request: Request, error: Exception) -> Response:
        cause = (
            "has no room for more clients' keys"
            if isinstance(error, FullError)
            else "is short of memory"
        )
        return JSONResponse({"detail": f"the server {cause}."}, 503, TRY_AGAIN)

    return app
