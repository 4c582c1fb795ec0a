"""A bundle behind HTTP. It classifies one file at a time, and the others wait."""

import asyncio
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import UploadFile
from starlette.types import Message
from torch import nn

from polynas.bundle import Bundle
from polynas.classifier import Classifier
from polynas.data.source import InMemory
from polynas.errors import InputError
from polynas.inference import on_arrays
from polynas.web import RequestQueue, has_token

LARGEST_UPLOAD = 32 * 2**20
_WAITING = 32


def make_app(bundle: Bundle, network: nn.Module, token: str | None) -> FastAPI:
    model = Classifier(on_arrays(network), bundle.preprocessing, bundle.classes, bundle.logit_limit)
    app, uploads = FastAPI(openapi_url=None), RequestQueue("upload", _WAITING, LARGEST_UPLOAD)

    @app.get("/health")
    async def health(request: Request) -> dict[str, Any]:
        classes = {"classes": bundle.classes} if has_token(request, token) else {}
        return {"status": "ok", **classes, "waiting": uploads.length}

    @app.post("/predict")
    async def predict(request: Request) -> JSONResponse:
        if not has_token(request, token):
            raise HTTPException(401, "the token is missing or wrong.")
        async with uploads.joined(request) as body:
            file = InMemory(await _file_in(request, body), "the upload")
            try:
                answer = await asyncio.to_thread(model.classify, file)
            except InputError as error:
                raise HTTPException(400, str(error)) from None
        if answer["class"] is None:
            return JSONResponse(answer | {"detail": answer["reason"]}, 422)
        return JSONResponse(answer)

    return app


async def _file_in(request: Request, body: bytes) -> bytes:
    async def replay() -> Message:
        return {"type": "http.request", "body": body}

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return body
    try:
        async with Request(request.scope, replay).form(max_files=1) as form:
            if isinstance(upload := form.get("file"), UploadFile):
                return await upload.read()
    except ValueError:
        raise HTTPException(400, "the form is broken.") from None
    raise HTTPException(400, "the form needs a file in its field 'file'.")
