"""Conversion of drawing ids to file names."""

import hashlib
import re

MAX_NAME_BYTES = 180

_UNSAFE_CHARACTER = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|%]|^[.-]|[. ]$')


class FileNameAllocator:
    """Gives each id a name that stays within one directory and is unique even on a case-insensitive file system."""

    def __init__(self) -> None:
        self._used_names: set[str] = set()

    def __call__(self, id: str) -> str:
        """Return the name for `id`, without an extension."""
        name = _UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", id)
        name = name.encode(errors="replace")[:MAX_NAME_BYTES].decode(errors="ignore")
        while name.casefold() in self._used_names:
            name = f"{name[:40]}~{hashlib.sha256(f'{id}{name}{len(self._used_names)}'.encode()).hexdigest()[:8]}"
        self._used_names.add(name.casefold())
        return name
