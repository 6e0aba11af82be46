"""Parsing and redacting paths and URLs."""

import os

from pipeline.errors import redact_credentials


def is_url(text: str) -> bool:
    """Return whether `text` names something outside the local file system."""
    return "://" in text and not text.startswith("file://")


def is_http_url(text: str) -> bool:
    """Return whether `text` is an HTTP or HTTPS URL, in which "?" starts a query string."""
    return text.startswith(("http://", "https://"))


def resolve_local_path(path: str) -> str:
    """Return the absolute form of a local `path` or file:// URL. Symbolic links are kept."""
    return os.path.abspath(os.path.expanduser(path.removeprefix("file://")))


def redact_url(text: str) -> str:
    """Return a path or URL without its credentials, and without an HTTP query string, which may be a signature."""
    return redact_credentials(text.partition("?")[0] if is_http_url(text) else text)
