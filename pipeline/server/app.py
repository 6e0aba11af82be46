"""The routes of the JSON API. Each request carries the whole drawing."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic import ValidationError

from pipeline.drawing import Drawing
from pipeline.errors import BadRecord
from pipeline.options import format_validation_error
from pipeline.server.collection import Collection
from pipeline.server.requests import MAX_STROKES, ModelKind, PredictRequest, SaveRequest, check_origin, parse_body
from pipeline.server.sessions import SessionCache

if TYPE_CHECKING:
    from pipeline.models.base.model import Model

Models = Mapping[str, "Model"]  # by name; the first is the default

PREDICTION_THREADS = 16  # they share the cores, so a long drawing slows other requests down but does not block them
MAX_DETAIL_CHARACTERS = 500
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def create_app(
    models: Models, collection: Collection | None, allowed_hosts: list[str], server_names: set[str]
) -> FastAPI:
    """Return the application that serves the page and its API.

    Args:
        models: The models to predict with.
        collection: Where drawings are saved, or None to refuse them.
        allowed_hosts: The values of the Host header that are served.
        server_names: The host names by which a page that saves may have been opened, besides IP addresses.
    """
    app = FastAPI(openapi_url=None)  # its documentation pages load scripts from other sites
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    app.middleware("http")(_finish_response)
    app.include_router(_create_prediction_router(models))
    app.include_router(_create_collection_router(models, collection, server_names))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


async def _finish_response(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Turn errors in the request's content into status 422, and add the security headers."""
    try:
        response = await call_next(request)
    except (ValidationError, BadRecord) as error:
        detail = format_validation_error(error) if isinstance(error, ValidationError) else str(error)
        response = JSONResponse({"detail": detail[:MAX_DETAIL_CHARACTERS]}, 422)
    response.headers.update(_RESPONSE_HEADERS)
    return response


def _create_prediction_router(models: Models) -> APIRouter:
    router = APIRouter(prefix="/api")
    sessions = SessionCache()
    executor = ThreadPoolExecutor(PREDICTION_THREADS)

    @router.get("/models")
    def list_models() -> Response:
        return JSONResponse([_describe_model(name, model) for name, model in models.items()])

    @router.post("/predict")
    async def predict_drawing(request: Request) -> Response:
        body = await parse_body(request, PredictRequest)
        model = _get_model(models, body.model)
        future = executor.submit(sessions.predict, model, body.build_ink(_get_kind(model)), body.session)
        return JSONResponse(await asyncio.wrap_future(future))

    return router


def _create_collection_router(models: Models, collection: Collection | None, server_names: set[str]) -> APIRouter:
    router = APIRouter(prefix="/api/collection")

    def authorise_write(request: Request) -> Collection:
        if collection is None:
            raise HTTPException(403, "this server saves nothing, as it was started without --collect")
        check_origin(request, server_names)
        return collection

    @router.get("")
    def get_counts() -> Response:
        return JSONResponse(collection.get_counts() if collection else None)

    @router.post("")
    async def save_drawing(request: Request) -> Response:
        destination = authorise_write(request)
        body = await parse_body(request, SaveRequest)
        await asyncio.to_thread(destination.save, _build_drawing(body, models), body.revision)
        return await asyncio.to_thread(get_counts)

    @router.delete("/{drawing_id}")
    def delete_drawing(request: Request, drawing_id: str, revision: int = 0) -> Response:
        authorise_write(request).delete(drawing_id, revision)
        return get_counts()

    return router


def _build_drawing(body: SaveRequest, models: Models) -> Drawing:
    ink = body.build_ink("page")
    drawing = Drawing(ink, body.id or "", body.label, columns={"writer": body.writer} if body.writer else None)
    if body.stroke_labels is None:
        if body.label is None:
            raise BadRecord("the drawing needs a label")
        return drawing
    if len(body.stroke_labels) != len(body.strokes):
        raise BadRecord(f"stroke_labels has {len(body.stroke_labels)} entries for {len(body.strokes)} strokes")
    model = _get_model(models, body.model)
    if _get_kind(model) != "page" or not set(body.stroke_labels) <= set(model.classes):
        raise BadRecord("stroke_labels must be labels of a page model")
    setattr(drawing, model.options.target_column, body.stroke_labels)
    return drawing


def _get_model(models: Models, name: str | None) -> "Model":
    model = models.get(next(iter(models), "") if name is None else name)
    if model is None:
        raise HTTPException(404, f"no such model; there are: {', '.join(models) or 'none'}")
    return model


def _get_kind(model: "Model") -> ModelKind:
    return "page" if model.options.labels_strokes else "sketch"


def _describe_model(name: str, model: "Model") -> dict[str, object]:
    kind = _get_kind(model)
    return {
        "name": name,
        "kind": kind,
        "labels": model.classes,
        "target": model.options.target_column,
        "max_strokes": MAX_STROKES[kind],
    }
