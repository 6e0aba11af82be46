"""`serve`: load the runs, and listen."""

import ipaddress
import logging
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import uvicorn

from pipeline.drawing import Ink, InkBatch
from pipeline.errors import PipelineError, UsageError
from pipeline.execution.devices import resolve_device
from pipeline.runs.run import Run
from pipeline.server.app import Models, create_app
from pipeline.server.collection import Collection
from pipeline.server.options import ServeOptions

if TYPE_CHECKING:
    from pipeline.models.base.model import Model

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 200


def serve(options: ServeOptions) -> None:
    """Serve the drawing page and its JSON API as `options` say, until the process is interrupted."""
    models = _load_models(options)
    collection = Collection(options.collect) if options.collect else None
    listener = _open_listener(options.host, options.port)
    address, port = listener.getsockname()[:2]
    url_host = f"[{address}]" if listener.family == socket.AF_INET6 else address
    # Checking the Host header defeats DNS rebinding, where another site's name resolves to this machine.
    allowed_hosts = ["localhost", url_host, options.host] if ipaddress.ip_address(address).is_loopback else ["*"]
    hostname = socket.gethostname().lower()
    app = create_app(
        models, collection, allowed_hosts, {"localhost", options.host.lower(), hostname, f"{hostname}.local"}
    )
    logger.info("Draw at http://%s:%d/ (Ctrl-C stops)", url_host, port)
    with suppress(KeyboardInterrupt):
        uvicorn.Server(uvicorn.Config(app, log_level="warning", limit_concurrency=MAX_CONNECTIONS)).run([listener])


def _load_models(options: ServeOptions) -> Models:
    warm_up_inks = InkBatch.from_inks([Ink.from_strokes([([0, 1], [0, 1]), ([1, 0], [0, 1])])])
    models: dict[str, Model] = {}
    for run in map(Run.open_finished, options.runs):
        if run.record.options.is_regression:
            raise UsageError(f"{run.name} predicts a number, and the page shows only classes. Use: pipeline predict")
        model = run.load_model(resolve_device(options.device), trust_code=options.trust_code)
        model.predict_inks(warm_up_inks)  # so that the first request does not wait for kernels to load
        name = f"{run.name}-{len(models) + 1}" if run.name in models else run.name
        models[name] = model
    return models


def _open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise PipelineError(f"cannot listen on {host}:{port} ({error}). Try another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
