"""Reads a file of MLIR text, in time linear in its length."""

from __future__ import annotations

import re

from litesmith.errors import ConversionError
from litesmith.ir.builtin import Module
from litesmith.ir.core import Op
from litesmith.ir.text import builtin_forms, hlo_forms, tensorflow_forms
from litesmith.ir.text.op_reader import Form, OpReader
from litesmith.ir.text.scanner import Malformed
from litesmith.ir.text.spellings import FORMAT_COMMENT, FORMAT_VERSION

_FORMS = builtin_forms.FORMS | tensorflow_forms.FORMS
_FINISHERS = {
    "func": builtin_forms.finish_function,
    "tf": tensorflow_forms.finish,
    "tfl": builtin_forms.finish_quantized_constant,
    **dict.fromkeys(hlo_forms.DIALECTS, hlo_forms.finish),
}
_ALIAS = re.compile(r"([#!])[\w$-]+\s*=")
_METADATA = re.compile(r"\{-#.*?#-\}", re.DOTALL)
_VERSION = re.compile(rf"\s*{FORMAT_COMMENT}(\d{{1,9}})")


def parse(text: str, file: str = "<text>", first_line: int = 1) -> Module:
    """The module in `text`, not yet verified. Ops at the top level are put into one.

    An op without a `loc(...)` is located by its place in the text, which starts at `first_line` of `file`.
    """
    if (version := _VERSION.match(text)) and int(version[1]) > FORMAT_VERSION:
        raise ConversionError(
            f"the text has format {version[1]}, and this litesmith reads up to {FORMAT_VERSION}",
            file=file,
            hint="upgrade litesmith",
        )
    reader = OpReader(text, file, first_line, _form_of, _FINISHERS)
    try:
        ops = _top_level(reader)
    except Malformed as fault:
        raise reader.explain(fault) from None
    except RecursionError:
        raise reader.explain(reader.malformed("the text is nested too deeply")) from None
    if len(ops) == 1 and isinstance(ops[0], Module) and len(ops[0].regions) == 1:
        return ops[0]
    module = Module.create()
    for op in ops:
        module.body.insert(op)
    return module


def _top_level(reader: OpReader) -> list[Op]:
    ops = []
    while not reader.is_done:
        if alias := reader.match(_ALIAS):
            (reader.attribute if alias[1] == "#" else reader.type)()
        elif not reader.match(_METADATA):
            ops.append(reader.op())
    reader.check_all_defined()
    return ops


def _form_of(name: str) -> Form:
    if name in _FORMS:
        return _FORMS[name]
    return hlo_forms.form_of(name) if name.partition(".")[0] in hlo_forms.DIALECTS else builtin_forms.plain_op
