"""Runs a source model in its own framework. As the check's reference, that also shows the mistakes of an importer.

Each framework has a module here, which is imported only if the caller has imported the framework or asked for it.
"""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from litesmith.ir import Module
    from litesmith.runtime.calls import Call, Outputs


class InputsRejected(Exception):
    """The source does not take these inputs, so they say nothing about the converted model."""


class ReferenceUnavailable(Exception):
    """The reference cannot run the source on any inputs."""


class SignatureNames(NamedTuple):
    """The names that the importer gave a signature's inputs and outputs, in order."""

    inputs: Sequence[str]
    outputs: Sequence[str]


Signatures = Mapping[str, SignatureNames]


class SourceRuntime:
    """A source model in its own framework or runtime."""

    name: str
    """The framework and its version."""

    precision = 0.0
    """The relative rounding error of the narrowest type that the framework computes in, if that is under 32 bits."""

    advice = "this is a bug in litesmith"
    """What it means if the model as imported differs from the framework."""

    def run(self, calls: Sequence[Call]) -> Outputs:
        """Makes the calls in order, from the initial state. Raises `InputsRejected` or `ReferenceUnavailable`."""
        try:
            return self._run(calls)
        except (InputsRejected, ReferenceUnavailable, MemoryError):
            raise
        except Exception as error:  # The framework and the user's own code may raise anything.
            raise InputsRejected(gist_of(error)) from error

    def close(self) -> None:
        """Frees what the runtime holds."""

    def _run(self, calls: Sequence[Call]) -> Outputs:
        raise NotImplementedError


def signature_names(module: Module) -> Signatures:
    return {entry.signature_key: SignatureNames(entry.input_names, entry.output_names) for entry in module.entries}


def gist_of(error: BaseException) -> str:
    """A framework's exception on one line, without the terminal colours and cut to a readable length."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    return textwrap.shorten(f"{type(error).__name__}: {text}", 300, placeholder=" ...")
