"""Distinguishes a lack of memory from a damaged file. Native libraries raise the same exception for both."""

from __future__ import annotations

import mmap


def require_memory(size: int) -> None:
    """Raises `MemoryError` unless `size` more bytes can be had. Call it when a job of that size has failed."""
    try:
        mmap.mmap(-1, max(1, size), access=mmap.ACCESS_COPY).close()
    except (OSError, OverflowError):
        raise MemoryError(f"{size:,} more bytes cannot be allocated") from None
