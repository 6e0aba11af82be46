"""The options of `fetch`."""

from typing import Literal

from pydantic import Field

from pipeline.options import BaseOptions, NameListOption, PathOption


class FetchOptions(BaseOptions):
    dataset: Literal["quickdraw", "tu-berlin"] = Field(description="The data set to download.")
    categories: NameListOption = Field([], description="The Quick, Draw! categories to download, such as cat.")
    to: PathOption = Field(description="The local directory to download into.")
    limit: int | None = Field(None, ge=1, description="The maximum number of drawings per category. Default: all.")
    mirror: str | None = Field(None, pattern="^https?://", description="Another URL that has the same files.")
    replace: bool = Field(False, description="Overwrite tu-berlin's split lists if they have been edited.")
