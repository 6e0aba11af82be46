"""Discovery of models, feature types and formats: the built-in ones, and those that other packages add.

Another package adds one with an entry point, whose group is the package that contains the built-in modules:

    [project.entry-points."pipeline.models"]
    centroid = "my_package.centroid"
"""

import hashlib
import pkgutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from pipeline.errors import PipelineError

GROUPS = ("pipeline.features", "pipeline.models", "pipeline.sources.formats")


def find_modules(package: str) -> dict[str, str]:
    """Map each name in `package`, one of `GROUPS`, to its module's dotted path, built-in first. Nothing is imported."""
    directory = Path(__file__).parent.joinpath(*package.split(".")[1:])
    modules = {module.name: f"{package}.{module.name}" for module in pkgutil.iter_modules([str(directory)])}
    for group, name, module in list_entry_points():
        if group == package and modules.setdefault(name, module) != module:
            raise PipelineError(
                f'both {modules[name]} and {module} are installed as "{name}" in {package}. Uninstall or rename one.'
            )
    return modules


@cache
def list_entry_points() -> list[tuple[str, str, str]]:
    """Return the group, name and module of each installed plugin."""
    from importlib import metadata

    installed = metadata.entry_points()
    return sorted((group, point.name, point.module) for group in GROUPS for point in installed.select(group=group))


@cache
def get_code_version() -> str:
    """Return a hash of the source of this package and its plugins. A version number does not change between commits."""
    entry_points = list_entry_points()
    digest = hashlib.sha256(repr(entry_points).encode())
    for package in sorted({"pipeline", *(module.partition(".")[0] for _, _, module in entry_points)}):
        if spec := find_spec(package):
            directories = spec.submodule_search_locations or ()
            paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
            digest.update(b"".join(path.read_bytes() for path in (paths if directories else [Path(str(spec.origin))])))
    return digest.hexdigest()[:12]
