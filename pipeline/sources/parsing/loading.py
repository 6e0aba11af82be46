"""Deferred import of the compiled scanners."""

from types import ModuleType

SCAN_AFTER_BYTES = 2**21
_total_bytes = 0


def load_scanners(size: int) -> ModuleType | None:
    """Count `size` bytes of text, and return the `scanners` module once the total justifies importing numba."""
    global _total_bytes
    _total_bytes += size
    if _total_bytes < SCAN_AFTER_BYTES:
        return None
    from pipeline.sources.parsing import scanners

    return scanners
