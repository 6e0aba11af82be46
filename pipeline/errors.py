"""Errors and warnings that users can act on. Any other exception that reaches a user is a bug."""

import re


def redact_credentials(text: str) -> str:
    """Remove the user name and password from each URL in `text`."""
    return re.sub(r"(?<=://)[^/\s]*@", "", text)


class PipelineError(Exception):
    """Base class of all errors. The message gives the location, the cause and, if there is one, the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_credentials(message))


class UsageError(PipelineError):
    """The options are invalid."""


class SourceError(PipelineError):
    """A source or a split list cannot be used."""


class BadRecord(SourceError):
    """One record is not a valid drawing. Ingest lists it in `rejects` and continues."""

    def __init__(self, reason: str, *, position: str | None = None, id: str | None = None) -> None:
        super().__init__(reason)
        self.position = position
        self.id = id


class FormatMismatchError(SourceError):
    """A file has a reader's extension but another format, such as XML that is not InkML."""


class StorageError(PipelineError, OSError):
    """A remote server is unreachable or has refused a request. A missing file raises `FileNotFoundError` instead."""


class WeightsError(PipelineError):
    """A network's weights cannot be loaded, or do not match its architecture."""


class StoreError(PipelineError):
    """A store cannot be opened or changed as requested."""


class CorruptionError(StoreError):
    """A file is missing or differs from what was committed."""


class RunError(PipelineError):
    """A run cannot be trained or loaded as requested."""


class VersionError(PipelineError):
    """A store or run was written by a newer release."""


class PipelineWarning(UserWarning):
    """Base class of all warnings."""

    def __init__(self, message: str) -> None:
        super().__init__(redact_credentials(message))


class FallbackWarning(PipelineWarning):
    """Work runs on a slower device, or on fewer workers, than requested."""


def create_missing_extra_error(purpose: str, extra: str) -> PipelineError:
    """Return an error that lists the packages of `extra`, which install however this package was installed."""
    from importlib.metadata import requires

    requirements = (line.partition(";") for line in requires("stroke-pipeline") or ())
    packages = " ".join(f'"{package}"' for package, _, marker in requirements if marker.endswith(f"'{extra}'"))
    return PipelineError(f'{purpose} needs the "{extra}" extra. Run: pip install {packages}')
