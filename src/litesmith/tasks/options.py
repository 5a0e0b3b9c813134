"""The options that say what an app will use a model for."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeAlias

from litesmith.errors import UsageError
from litesmith.option_schema import APPS, Flag, check_choices

TaskName: TypeAlias = Literal[
    "image-classifier", "object-detector", "image-segmenter", "image-embedder", "audio-classifier"
]
_MOST_HERTZ = 1_000_000


class TaskOptions(NamedTuple):
    task: Annotated[TaskName | None, Flag(APPS, "write the metadata with which MediaPipe Tasks loads the file")] = None
    labels: Annotated[
        Path | str | os.PathLike[str] | None, Flag(APPS, "the names of the classes: one on each line, or JSON")
    ] = None
    sample_rate: Annotated[int | None, Flag(APPS, "the rate of the audio that the model takes", metavar="HZ")] = None

    @property
    def takes_images(self) -> bool:
        return self.task not in (None, "audio-classifier")

    def check(self) -> None:
        check_choices(self)
        if self.labels is not None and self.task in (None, "image-embedder"):
            raise UsageError("--labels needs a --task that has classes", hint="add --task image-classifier, say")
        if self.task == "audio-classifier" and self.sample_rate is None:
            hint = "give the one that the model was trained with, such as --sample-rate 16000"
            raise UsageError("--task audio-classifier needs the rate of the audio", hint=hint)
        if self.sample_rate is not None and self.task != "audio-classifier":
            raise UsageError("--sample-rate is for --task audio-classifier")
        if self.sample_rate is not None and not 0 < self.sample_rate <= _MOST_HERTZ:
            raise UsageError(f"--sample-rate is in hertz, from 1 to {_MOST_HERTZ:,}")
