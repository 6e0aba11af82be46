"""The options of `serve`."""

from typing import Self

from pydantic import Field, model_validator

from pipeline.options import DeviceOption, PathListOption, PathOption, TrustOptions


class ServeOptions(TrustOptions):
    runs: PathListOption = Field([], description="Finished runs. With --collect, none is needed.")
    collect: PathOption | None = Field(
        None, description="A local directory that the page saves drawings to. Default: none."
    )
    host: str = Field("127.0.0.1", description="The address to listen on. Whoever reaches it can use the page.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on; 0 takes any free port.")
    device: DeviceOption = "auto"

    @model_validator(mode="after")
    def _require_runs_or_collect(self) -> Self:
        if not self.runs and not self.collect:
            raise ValueError("name a finished run to serve, or a directory to --collect drawings in")
        return self
