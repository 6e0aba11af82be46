"""What a request may contain, and where it may come from."""

import ipaddress
from typing import Annotated, Literal, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, StringConstraints

from pipeline.drawing import CHANNELS, Ink

ModelKind = Literal["sketch", "page"]

MAX_BODY_BYTES = 8 * 2**20  # enough for MAX_POINTS with time, pressure and tilt
MAX_POINTS = 100_000
MAX_STROKES: dict[ModelKind, int] = {"sketch": 300, "page": 3000}

ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100, pattern=r"^\P{Cc}*$")]
# Long enough that one client cannot guess another's id, and so replace or delete the drawing.
DrawingId = Annotated[str, StringConstraints(pattern=r"^[0-9A-Za-z_-]{16,64}$")]
Channel = list[list[float]] | None  # a value for each point of each stroke


class InkRequest(BaseModel):
    model: str | None = None
    strokes: list[Annotated[list[list[float]], Field(min_length=2, max_length=3)]]
    pressure: Channel = None
    tilt_x: Channel = None
    tilt_y: Channel = None
    azimuth: Channel = None
    altitude: Channel = None

    def build_ink(self, kind: ModelKind) -> Ink:
        """Return the strokes as ink, if they are within the limits for a model of this `kind`."""
        point_count = sum(len(stroke[0]) for stroke in self.strokes)
        sizes = {"strokes": (len(self.strokes), MAX_STROKES[kind]), "points": (point_count, MAX_POINTS)}
        for unit, (count, limit) in sizes.items():
            if count > limit:
                raise HTTPException(413, f"the drawing has {count:,} {unit}; the limit is {limit:,}")
        return Ink.from_strokes(self.strokes, {name: values for name, values in self if name in CHANNELS and values})


class PredictRequest(InkRequest):
    session: ShortText | None = None


class SaveRequest(InkRequest):
    id: DrawingId | None = None
    revision: int = Field(0, ge=0)
    label: ShortText | None = None
    writer: ShortText | None = None
    stroke_labels: list[str] | None = None


Body = TypeVar("Body", bound=BaseModel)


async def parse_body(request: Request, body_type: type[Body]) -> Body:
    # Pages of other sites cannot send this content type without a preflight request, which is never granted.
    if request.headers.get("content-type", "").partition(";")[0].strip() != "application/json":
        raise HTTPException(415, "send Content-Type: application/json")
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the request is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB")
    return body_type.model_validate_json(content)


def check_origin(request: Request, server_names: set[str]) -> None:
    """Refuse a request unless it comes from this server's page, opened by IP address or by one of `server_names`."""
    if request.headers.get("origin", "").partition("://")[2] != request.headers.get("host"):
        raise HTTPException(403, "only this server's own page may save drawings")
    hostname = request.url.hostname or ""
    if hostname not in server_names:
        try:
            ipaddress.ip_address(hostname)
        except ValueError:
            raise HTTPException(403, "to save, open the page by the server's address or its own name") from None
