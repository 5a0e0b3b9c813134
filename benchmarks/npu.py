"""Compiles our int8 files and TensorFlow's with Vela, and compares their cycles, memory and accuracy.

    python benchmarks/make_npu_models.py npu-models ../shared/models/mlperf_*
    python benchmarks/npu.py npu-models/* [--target ethos-u85]

It fails if Vela leaves an op of ours to the CPU, or if ours takes more cycles than a file of TensorFlow's that the NPU
takes whole. The decibels are against the float model, in LiteRT, on inputs that did not calibrate. With so few
samples they only show that a file is sound: a small output's range is clipped more or less by chance.
"""

import argparse
import contextlib
import sys
import warnings
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith
from litesmith.errors import ConversionError
from litesmith.runtime.vela import Vela
from litesmith.targets import find_target
from litesmith.verify.metrics import snr_db


def outputs(file, samples):
    interpreter = Interpreter(model_content=file)
    interpreter.allocate_tensors()
    (given,), (made,) = interpreter.get_input_details(), interpreter.get_output_details()
    (step, zero), (out_step, out_zero) = given["quantization"], made["quantization"]
    found = []
    for x in samples:
        interpreter.reset_all_variables()
        stored = np.clip(np.rint(x / step) + zero, -128, 127).astype(np.int8) if step else x
        interpreter.set_tensor(given["index"], stored[None])
        interpreter.invoke()
        found.append((interpreter.get_tensor(made["index"]) - float(out_zero)) * (out_step or 1))
    return np.stack(found)


def compiled(vela, file):
    with contextlib.suppress(ConversionError):
        return vela.compile(file)


def cell(found, decibels):
    memory = ", ".join(f"{count / 1024:.1f}" for count in found.memory.values())
    return f"{found.cycles:,} | {memory} | {decibels:.1f}" + (f" | CPU: {found.on_cpu}" if found.on_cpu else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--target", default="ethos-u55")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    failures = 0
    print("| model | ours: cycles | SRAM, flash (KiB) | dB | TensorFlow's: cycles | SRAM, flash (KiB) | dB |")
    with contextlib.closing(Vela(**find_target(args.target).device_settings)) as vela:
        for folder in args.folders:
            samples, model, theirs = np.load(folder / "samples.npy"), folder / "model.h5", folder / "tensorflow.tflite"
            unseen = np.random.default_rng(1).uniform(-1, 1, samples.shape).astype(np.float32)
            wanted = outputs(bytes(litesmith.convert(model, verify=False)), unseen)
            options = {"quantize": "int8", "io_type": "int8", "calibration": [[x[None]] for x in samples]}
            ours = bytes(litesmith.convert(model, target=args.target, verify=False, **options))
            own = vela.compile(ours)
            other = compiled(vela, theirs.read_bytes()) if theirs.exists() else None
            row = [folder.name, cell(own, snr_db(wanted, outputs(ours, unseen)))]
            row.append(cell(other, snr_db(wanted, outputs(theirs.read_bytes(), unseen))) if other else "no file | |")
            print("|", " | ".join(row), "|", flush=True)
            failures += bool(own.on_cpu or (other and not other.on_cpu and own.cycles > other.cycles))
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
