"""Runs many small .tflite files in one runtime, and survives its crashes. It needs only NumPy and that runtime.

    python runtime_worker.py RUNTIME JOBS.pickle ANSWERS.pickle

A job is (the file's bytes, the inputs of each call). An answer is the outputs of each call, or a message.
"""

import os
import pickle
import signal
import sys

import numpy as np


def interpreter_for(runtime):
    if runtime.startswith("micro"):
        from tflite_micro.python.tflite_micro.runtime import Interpreter

        action = report_arena if runtime == "micro-arena" else run_micro
        return lambda model, calls: action(Interpreter.from_bytes(model, arena_size=1 << 30), calls)
    if runtime.startswith("old"):
        from tflite_runtime.interpreter import Interpreter, OpResolverType
    else:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType
    kernels = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES if runtime.endswith("-builtin") else OpResolverType.AUTO
    return lambda model, calls: run(Interpreter(model_content=model, experimental_op_resolver_type=kernels), calls)


def run(interpreter, calls):
    answers = []
    for inputs in calls:
        details = interpreter.get_input_details()
        for detail, array in zip(details, inputs, strict=True):
            if tuple(detail["shape"]) != array.shape:
                interpreter.resize_tensor_input(detail["index"], array.shape)
        interpreter.allocate_tensors()
        for detail, array in zip(details, inputs, strict=True):
            interpreter.set_tensor(detail["index"], array)
        interpreter.invoke()
        answers.append([read_output(interpreter, detail) for detail in interpreter.get_output_details()])
    return answers


def read_output(interpreter, detail):
    """The Python binding cannot read a tensor that has no elements, and so no memory."""
    if 0 in detail["shape"]:
        return np.zeros(detail["shape"], detail["dtype"])
    return interpreter.get_tensor(detail["index"])


def run_micro(interpreter, calls):
    answers = []
    for inputs in calls:
        for index, array in enumerate(inputs):
            interpreter.set_input(array, index)
        interpreter.invoke()
        outputs = []
        while True:
            try:
                interpreter.get_output_details(len(outputs))
            except (IndexError, ValueError, RuntimeError):
                break
            outputs.append(np.array(interpreter.get_output(len(outputs))))
        answers.append(outputs)
    return answers


def report_arena(interpreter, calls):
    interpreter.print_allocations()
    return "as printed"


def answer(execute, job, log):
    """Runs one job in a process of its own."""
    reading, writing = os.pipe()
    log.seek(0)
    log.truncate()
    if not (child := os.fork()):
        signal.alarm(60)
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        try:
            outputs = execute(*job)
        except Exception as error:
            outputs = str(error) or type(error).__name__
        with os.fdopen(writing, "wb") as pipe:
            pickle.dump(outputs, pipe)
        os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        sent = pipe.read()
    status = os.waitpid(child, 0)[1]
    outputs = "crashed" if status else pickle.loads(sent)
    if isinstance(outputs, str):
        log.seek(0)
        said = [line for line in log.read().decode(errors="replace").splitlines() if not line.startswith("INFO")]
        return " ".join([*said, outputs])
    return outputs


def main(runtime, jobs_path, answers_path):
    execute = interpreter_for(runtime)
    with open(jobs_path, "rb") as jobs, open(f"{answers_path}.log", "w+b", buffering=0) as log:
        answers = [answer(execute, job, log) for job in pickle.load(jobs)]
    with open(answers_path, "wb") as file:
        pickle.dump(answers, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
