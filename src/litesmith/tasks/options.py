"""The options that say what an app will use a model for."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple, TypeAlias

from litesmith.option_schema import APPS, Flag

TaskName: TypeAlias = Literal[
    "image-classifier", "object-detector", "image-segmenter", "image-embedder", "audio-classifier"
]


class TaskOptions(NamedTuple):
    task: Annotated[TaskName | None, Flag(APPS, "write the metadata with which MediaPipe Tasks loads the file")] = None

    @property
    def takes_images(self) -> bool:
        return self.task not in (None, "audio-classifier")
