"""Runs a `.mlir` file as a test, in this process.

    // RUN: litesmith opt %s -some-pass                    any number of these; `| FileCheck %s` may be left out
    // RUN: litesmith opt %s -other | FileCheck %s --check-prefix=OTHER
    // CHECK: ...                                          as in LLVM's FileCheck

The result must verify, read back to the same text, and pass the CHECK lines. Each public function that the passes
changed is interpreted before and after, and must compute the same. Where that cannot be, the file says why:

    // NO-NUMERICS @function: the reason                   without `@function`, for the whole file
    // TOLERANCE @function: 0.02 the reason                of each result's peak; the default is 1e-4
"""

from __future__ import annotations

import contextlib
import io
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import pytest
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser

from litesmith.cli.opt import read_command_line
from litesmith.driver.opt import Opt
from litesmith.errors import LitesmithError
from litesmith.ir import Module
from litesmith.ir.cloning import clone
from litesmith.ir.text import parse
from litesmith.ir.text.chunks import SEPARATOR
from litesmith.verify.equivalence import Equivalence, comparable_functions, compare_function
from litesmith.verify.verdict import TOLERANCE

_RUN = re.compile(r"^// RUN: *(.*)$", re.MULTILINE)
_EXEMPTION = re.compile(r"// (NO-NUMERICS|TOLERANCE)((?: @[\w.$-]+,?)*): *(\S.*)")


class Failure(Exception):
    pass


class MlirFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        commands = _RUN.findall(self.path.read_text("utf-8"))
        for index, command in enumerate(commands):
            yield MlirRun.from_parent(self, name=f"run{index + 1}" if len(commands) > 1 else "run", command=command)


class MlirRun(pytest.Item):
    def __init__(self, *, command: str, **arguments) -> None:
        super().__init__(**arguments)
        self.command = command

    def runtest(self) -> None:
        run_file(self.path, self.command)

    def repr_failure(self, excinfo, style=None):
        is_expected = isinstance(excinfo.value, Failure | LitesmithError) and excinfo.value.__cause__ is None
        return f"{self.command}\n{excinfo.value}" if is_expected else super().repr_failure(excinfo, "short")

    def reportinfo(self):
        return self.path, 0, f"{self.path.name}: {self.command}"


class _Recorder(Opt):
    """Keeps each module as it was before the passes and after them."""

    def __init__(self, options) -> None:
        super().__init__(options, print)
        self.pairs: list[tuple[Module, Module]] = []

    def transform(self, module: Module) -> Module:
        before = clone(module)
        self.pairs.append((before, super().transform(module)))
        return module


def run_file(path: Path, command: str) -> None:
    words = shlex.split(command)
    pipe = words.index("|") if "|" in words else len(words)
    if words[:2] != ["litesmith", "opt"]:
        raise Failure("a RUN line starts with `litesmith opt`")
    text = path.read_text("utf-8")
    opt = _Recorder(read_command_line([word for word in words[2:pipe] if word != "%s"])[1])
    output = opt.run(text, str(path))
    if opt.pairs or not opt.options.verify_diagnostics:
        _check_lines(path, [word for word in words[pipe + 2 :] if word != "%s"], output, opt.options.verify_diagnostics)
    if opt.options.elide_above is None:
        for printed in filter(None, output.split(f"{SEPARATOR}\n")):
            if opt.print(parse(printed, "<output>")) != printed and not opt.options.locations:
                raise Failure(f"this does not read back to the same text:\n{printed}")
    faults = [fault for before, after in opt.pairs for fault in _numeric_faults(text, before, after)]
    if faults:
        raise Failure("\n".join(faults))


def _check_lines(path: Path, flags: list[str], output: str, may_have_none: bool) -> None:
    options = parse_argv_options(["filecheck", str(path), *flags])
    if may_have_none and not any(f"// {prefix}" in path.read_text("utf-8") for prefix in options.check_prefixes):
        return
    report = io.StringIO()
    with contextlib.redirect_stderr(report), contextlib.redirect_stdout(report):
        status = Matcher(options, FInput("<output>", output), Parser.from_opts(options)).run()
    if status:
        raise Failure(report.getvalue())


def _numeric_faults(text: str, before: Module, after: Module) -> Iterator[str]:
    exemptions = {
        (kind, name.strip("@,")): said
        for kind, names, said in _EXEMPTION.findall(text)
        for name in names.split() or [""]
    }
    if ("NO-NUMERICS", "") in exemptions:
        return

    def tolerance(name: str) -> float:
        said = exemptions.get(("TOLERANCE", name)) or exemptions.get(("TOLERANCE", ""))
        return float(said.split()[0].rstrip(",;")) if said else TOLERANCE

    for name in comparable_functions(before, after):
        if ("NO-NUMERICS", name) in exemptions:
            continue
        _, verdict, reason = compare_function(before, after, name, tolerance(name))
        if verdict is Equivalence.DIFFERS:
            yield f"@{name} computes something else after the passes: {reason}"
        elif verdict is Equivalence.UNCHECKED:
            yield f"@{name} cannot be checked: {reason}. If that has to be, add `// NO-NUMERICS @{name}: why`"
