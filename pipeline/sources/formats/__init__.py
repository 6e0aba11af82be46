"""One module for each file format. A plugin adds one with an entry point in the group `pipeline.sources.formats`.

Each module has a constant `FORMAT`, which is an instance of a subclass of `records.SourceFormat`.
"""

import importlib
from functools import cache

from pipeline import plugins
from pipeline.errors import PipelineError
from pipeline.sources.records import SourceFormat


@cache
def get_formats() -> dict[str, SourceFormat]:
    """Return the built-in and installed formats by lower-case extension."""
    formats: dict[str, SourceFormat] = {}
    for module_name in plugins.find_modules(__name__).values():
        source_format = vars(importlib.import_module(module_name)).get("FORMAT")
        if not isinstance(source_format, SourceFormat):
            raise PipelineError(f"{module_name} must define FORMAT as an instance of a SourceFormat subclass")
        for extension in source_format.extensions:
            registered = formats.setdefault(extension.lower(), source_format)
            if registered is not source_format:
                raise PipelineError(f"both {registered.__module__} and {module_name} read {extension}. Uninstall one.")
    return formats
