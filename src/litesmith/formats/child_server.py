"""The child's side of `child.Child`.

Requests arrive on standard input as pickled `(method, arguments)`. Each gets one pickled `(outcome, answer)`, where the
outcome is "result", "error" or "memory".
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any, BinaryIO, NoReturn

from litesmith.formats.memory import require_memory


def serve(make_session: Callable[[], object]) -> NoReturn:
    """Calls the methods of a session as the parent asks, until the parent is done.

    A session's `working_bytes` is what its job takes. A failure while that much is not free is one of memory.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to report.
    sys.setswitchinterval(2e-4)  # The parent waits for each part of a request that its pipe could not hold.
    channel = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # A library's own prints must not land among the answers.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
    answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
    try:
        # With a thread on each pipe, the parent can queue work and carry on, and neither side blocks the other.
        threading.Thread(target=_receive, args=(sys.stdin.buffer, requests), daemon=True).start()
        threading.Thread(target=_send, args=(channel, answers), daemon=True).start()
        session = make_session()
    except Exception as error:
        _die(error)
    while True:
        method, arguments = requests.get()
        try:
            answers.put(("result", getattr(session, method)(*arguments)))
        except Exception as error:
            answers.put((_outcome_of(error, session), str(error) or type(error).__name__))


def _outcome_of(error: Exception, session: object) -> str:
    try:
        require_memory(getattr(session, "working_bytes", 0))
    except MemoryError:
        return "memory"
    return "memory" if isinstance(error, MemoryError) else "error"


def _receive(stream: BinaryIO, requests: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            requests.put(pickle.load(stream))
    except EOFError:
        os._exit(0)  # The parent is done or dead, even if a model is still looping.
    except Exception as error:
        _die(error)


def _send(stream: BinaryIO, answers: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            pickle.dump(answers.get(), stream, pickle.HIGHEST_PROTOCOL)
            stream.flush()
    except Exception as error:
        _die(error)


def _die(error: Exception) -> NoReturn:
    print(f"ERROR: {error or type(error).__name__}", file=sys.stderr, flush=True)
    os._exit(1)
