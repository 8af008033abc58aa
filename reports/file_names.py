"""File names that are derived from users' text."""

import re

MAX_NAME_BYTES = 120


class NameAllocator:
    """Allocates names that are safe in a path, and unique even on a case-insensitive file system."""

    def __init__(self) -> None:
        self._folded_names: set[str] = set()

    def allocate_name(self, text: str) -> str:
        """Return the letters and digits of `text`, joined by hyphens, with a numeric suffix if that name is taken."""
        stem = re.sub(r"[\W_]+", "-", text).strip("-").encode()[:MAX_NAME_BYTES].decode(errors="ignore") or "unnamed"
        name = stem
        suffix = 1
        while name.casefold() in self._folded_names:
            suffix += 1
            name = f"{stem}-{suffix}"
        self._folded_names.add(name.casefold())
        return name
