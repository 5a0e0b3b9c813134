"""Writes a file from a second thread, so that the next block is computed while the system copies the last."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import BinaryIO

_MOST_WAITING_BLOCKS = 3


@contextlib.contextmanager
def background_writer(file: BinaryIO) -> Iterator[Callable[[memoryview], int]]:
    """Yields a non-blocking `write`, whose data must not change afterwards. Leaving the block waits for all writes."""
    waiting: deque[Future[int]] = deque()

    def write(data: memoryview) -> int:
        if len(waiting) > _MOST_WAITING_BLOCKS:
            waiting.popleft().result()
        waiting.append(writer.submit(file.write, data))
        return data.nbytes

    with ThreadPoolExecutor(max_workers=1) as writer:
        yield write
    for future in waiting:
        future.result()
