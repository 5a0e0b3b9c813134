"""Runs passes on MLIR text: the work of `litesmith opt`."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from litesmith.driver.pass_flags import for_source
from litesmith.driver.writers import temporary_file
from litesmith.errors import CheckError, ConversionError, InternalError, LitesmithError, Problem
from litesmith.importers import Format, Selection, detect, load
from litesmith.importers.mlir import relate_dynamic_sizes, verify_text
from litesmith.ir import Module, Pass, run_passes
from litesmith.ir.cloning import clone
from litesmith.ir.text import parse, print_module
from litesmith.ir.text.chunks import SEPARATOR, Chunk, split_chunks, unmet_expectations
from litesmith.ir.verifier import Leniency, verify

EVERY_PASS = "all"


class OptOptions(NamedTuple):
    passes: Sequence[Pass] = ()
    split_input: bool = False
    verify_diagnostics: bool = False
    verify_each: bool = True
    check_numerics: bool = False
    tolerance: float | None = None
    print_before: Collection[str] = ()
    print_after: Collection[str] = ()
    locations: bool = False
    elide_above: int | None = None


def as_flatbuffer(module: Module) -> bytes:
    """The module as a .tflite file. Control nodes become the order of their ops, and tf's branches and loops tfl's."""
    from litesmith.exporters.tflite import tflite_bytes
    from litesmith.passes.lower.control.regions import flatten_control_nodes, legalize_control_flow, lower_conditions

    flatten_control_nodes(module)
    legalize_control_flow(module)
    lower_conditions(module)
    return tflite_bytes(module)


class Opt:
    """Runs passes on modules. `say` gets the warnings, the dumps between passes, and the numeric check's verdicts."""

    def __init__(self, options: OptOptions, say: Callable[[str], None]) -> None:
        self.options = options
        self.seconds: dict[str, float] = defaultdict(float)
        self._say = say
        self._lap_started = time.perf_counter()

    def run(self, text: str, file: str) -> str:
        """The text after the passes. The problems of all its chunks are raised at once."""
        outputs = []
        failures: list[LitesmithError] = []
        for chunk in split_chunks(text) if self.options.split_input else [Chunk(text)]:
            problems: list[Problem] = []
            try:
                outputs.append(self.print(self.transform(self.read(chunk, file))))
                self._lap("(print)")
            except ConversionError as error:
                outputs.append("")
                problems = error.problems
            except CheckError as error:
                failures.append(error)
            if self.options.verify_diagnostics:
                problems = unmet_expectations(chunk, file, problems)
            if problems:
                failures.append(ConversionError(problems))
        if failures:
            raise type(failures[0])([problem for failure in failures for problem in failure.problems], file=file)
        return f"{SEPARATOR}\n".join(outputs)

    def import_model(self, path: Path, selection: Selection) -> Module:
        """Imports a GraphDef node for node, into islands, a .tflite file verbatim, and others as `convert` does."""
        if (format := detect(path)) in (Format.GRAPHDEF, Format.GRAPHDEF_TEXT):
            from litesmith.importers.tensorflow.islands import import_islands

            try:
                module = import_islands(path, selection, is_text=format is Format.GRAPHDEF_TEXT)
                verify(module)
            except LitesmithError as error:
                error.file = error.file or str(path)
                raise
        else:
            module = load(path, selection._replace(verbatim=True))
        self._lap("(import)")
        return module

    def import_flatbuffer(self, data: bytes, selection: Selection) -> Module:
        """Imports a .tflite file that came through a pipe."""
        if data[4:8] != b"TFL3":
            raise ConversionError("standard input is no .tflite file")
        with temporary_file() as path:
            path.write_bytes(data)
            return self.import_model(path, selection)

    def read(self, chunk: Chunk, file: str) -> Module:
        module = parse(chunk.text, file, chunk.first_line)
        self._lap("(parse)")
        for problem in verify_text(module):
            self._say(problem.render().replace("error: ", "warning: ", 1))
        relate_dynamic_sizes(module)
        self._lap("(verify)")
        return module

    def transform(self, module: Module) -> Module:
        for each in for_source(module, self.options.passes):
            self._dump("Before", self.options.print_before, each, module)
            before = clone(module) if self.options.check_numerics else None
            run_passes(module, [each])
            self._lap(each.name)
            self._dump("After", self.options.print_after, each, module)
            if self.options.verify_each:
                self._verify_after(each, module)
            if before is not None:
                self._check_numerics(each, before, module)
        return module

    def print(self, module: Module) -> str:
        return print_module(module, locations=self.options.locations, elide_above=self.options.elide_above)

    def _dump(self, when: str, wanted: Collection[str], each: Pass, module: Module) -> None:
        if EVERY_PASS in wanted or each.name in wanted:
            self._say(f"// -----// IR Dump {when} {each.name} //----- //\n{self.print(module)}")
            self._lap("(print)")

    def _verify_after(self, each: Pass, module: Module) -> None:
        try:
            verify(module, lambda op: Leniency.OWN_RULES if module.trusts_declared_shapes else Leniency.NONE)
        except ConversionError as error:
            first = error.problems[0]
            raise InternalError(f"the pass {each.name} left a broken op: {first.message}", at=first.at) from error
        self._lap("(verify)")

    def _check_numerics(self, each: Pass, before: Module, after: Module) -> None:
        from litesmith.verify.equivalence import Equivalence, comparable_functions, compare_function

        problems = []
        for name in comparable_functions(before, after):
            function, verdict, reason = compare_function(before, after, name, self.options.tolerance)
            if verdict is Equivalence.DIFFERS:
                message = f"-{each.name} changed what @{name} computes: {reason}"
                problems.append(Problem(message, function.location))
            elif verdict is not Equivalence.UNCHANGED:
                outcome = f"was not checked: {reason}" if reason else "computes the same"
                self._say(f"-{each.name}: @{name} {outcome}")
        self._lap("(numeric check)")
        if problems:
            raise CheckError(problems)

    def _lap(self, name: str) -> None:
        now = time.perf_counter()
        self.seconds[name] += now - self._lap_started
        self._lap_started = now
