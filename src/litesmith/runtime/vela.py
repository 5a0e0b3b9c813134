"""Vela, Arm's compiler for the Ethos-U NPUs. It computes no outputs, but says which ops the NPU takes and how fast."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.child import Child, ChildError, ChildExited
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.builtins import BY_CODE
from litesmith.formats.tflite.flatbuffer import View
from litesmith.ir import Module
from litesmith.runtime.calls import Call, Outputs
from litesmith.runtime.devices import Compilation, Device, DeviceUnavailable
from litesmith.runtime.runners import Runner

_MOST_SECONDS = 1800
_NPU_OPERATOR = "ethos-u"
_MEMORIES = {"sram": "sram", "dram": "dram", "on_chip_flash": "flash", "off_chip_flash": "flash"}


class Vela(Device):
    """`settings` are options of its command line, such as `accelerator_config`."""

    name = "Vela"
    computes = False

    def __init__(self, **settings: str) -> None:
        self._settings = settings
        self._child = Child("litesmith.runtime.vela_worker")
        self._child.send("version")
        self._version = ""

    def load(self, path: Path, module: Module) -> Runner:
        return _Compiling(lambda: self.compile(path.read_bytes()))

    def compile(self, model: bytes) -> Compilation:
        try:
            self._version = self._version or self._child.receive(_MOST_SECONDS)
        except ChildExited:
            raise DeviceUnavailable("Vela is not installed; the `vela` extra has it") from None
        self._child.send("compile", model, self._settings)
        try:
            compiled, summary, reasons = self._child.receive(_MOST_SECONDS)
        except ChildError as error:
            raise ConversionError(f"Vela cannot compile the file: {error}") from None
        except ChildExited as error:
            raise ConversionError(f"Vela {error}") from None
        memory = Counter[str]()
        for column, kind in _MEMORIES.items():
            memory[kind] += round(float(summary[f"{column}_memory_used"]) * 1024)
        self.compilation = Compilation(
            f"Vela {self._version}",
            ", ".join(summary[column] for column in ("accelerator_configuration", "system_config", "memory_mode")),
            cycles := int(float(summary["cycles_total"])),
            cycles / float(summary["core_clock"]),
            dict(+memory),
            _ops_on_cpu(compiled),
            reasons,
        )
        return self.compilation

    def close(self) -> None:
        self._child.close()


class _Compiling(Runner):
    def __init__(self, compile: Callable[[], object]) -> None:
        self._compile = compile

    def prepare(self) -> None:
        self._compile()

    def start(self, calls: Sequence[Call]) -> None:
        raise ConversionError("Vela computes no outputs")

    def finish(self, work: int | None = None) -> Outputs:
        return []

    def reset(self) -> None:
        """It has no state."""


def _ops_on_cpu(compiled: bytes) -> dict[str, int]:
    root = View.root(memoryview(compiled), schema.MODEL)
    names = [
        code["custom_code"] or BY_CODE[max(code["builtin_code"], code["deprecated_builtin_code"])].name
        for code in root["operator_codes"]
    ]
    found = (names[op["opcode_index"]] for graph in root["subgraphs"] for op in graph["operators"])
    return dict(Counter(name for name in found if name != _NPU_OPERATOR))
