"""The Python stacks that made a graph's nodes."""

from __future__ import annotations

import os
import re
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.tensorflow import protos
from litesmith.ir import Frame

_LIBRARY_FILE = r"(^|[/\\])(tensorflow(_core)?[/\\]python|(tf_)?keras[/\\]src|keras[/\\](engine|layers|utils))[/\\]"


class SourceStacks:
    """A `GraphDebugInfo`. Its traces are keyed `node@function`."""

    def __init__(self, info: protos.Message) -> None:
        self._files = info.files[:]
        self._is_library = [re.search(_LIBRARY_FILE, file) is not None for file in self._files]
        self._places = {entry.key: entry.value for entry in info.frames_by_id}
        by_id = {entry.key: entry.value for entry in info.traces_by_id}
        # The old form has the innermost frame first, and the new one last.
        self._traces = {entry.key: (entry.value, 1) for entry in info.traces}
        self._traces |= {e.key: (by_id[e.value], -1) for e in info.name_to_trace_id if e.value in by_id}

    @staticmethod
    def read(path: str | os.PathLike[str]) -> SourceStacks:
        data = Path(path).read_bytes()
        is_text = re.match(rb"(\s|#.*)*+(files|traces|frames_by_id)\b", data)
        try:
            return SourceStacks((protos.parse_text if is_text else protos.parse)("GraphDebugInfo", data))
        except ConversionError:
            raise ConversionError("this is no GraphDebugInfo, or it is damaged", file=os.fspath(path)) from None

    def frames(self, key: str) -> tuple[Frame, ...]:
        """Returns a node's stack, innermost first, without frames in TensorFlow and Keras if there are others."""
        trace, step = self._traces.get(key) or self._traces.get(key.removesuffix("@")) or (None, 1)
        if trace is None:
            return ()
        places = trace.file_line_cols[:] or [self._places[id] for id in trace.frame_id if id in self._places]
        places = [place for place in places[::step] if 0 <= place.file_index < len(self._files)]
        own = [place for place in places if not self._is_library[place.file_index]] or places
        return tuple(Frame(self._files[place.file_index], place.line, max(place.col, 1)) for place in own)
