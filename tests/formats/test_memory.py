"""A lack of memory is called that, and not damage."""

import subprocess
import sys

import h5py
import numpy as np
import pytest

from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.tensorflow import protos
from support.rules import build

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")

SIZE = 1 << 27
SCRIPT = """
import resource, sys
from pathlib import Path
from litesmith.runtime import litert_worker
from litesmith.formats import child_server
from litesmith.formats.hdf5 import Hdf5File
from litesmith.formats.mapped import MappedFile, Span
from litesmith.formats.tensorflow import protos
from litesmith.importers import load
path = Path(sys.argv[1])
{before}
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 26), -1))
try:
    {action}
except MemoryError:
    print("memory")
"""


def outcome(path, action, before=""):
    script = SCRIPT.format(before=before, action=action)
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_hdf5_file(tmp_path, compression):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        chunks = compression and (SIZE,)
        file.create_dataset("weights", data=np.zeros(SIZE, "uint8"), compression=compression, chunks=chunks)
    assert outcome(tmp_path / "a.h5", "load(path)") == "memory"


def test_a_protobuf(tmp_path):
    (tmp_path / "a.pb").write_bytes(protos.new("TensorProto", tensor_content=bytes(SIZE)).SerializeToString())
    assert outcome(tmp_path / "a.pb", "protos.parse('TensorProto', data)", "data = path.read_bytes()") == "memory"


def test_litert_packing_its_weights(tmp_path):
    weights = np.random.default_rng(0).random((SIZE // 4096, 1024), "float32")
    (tmp_path / "a.tflite").write_bytes(
        tflite_bytes(build(lambda g: g.fully_connected(g.input(1, 1024), g.constant(weights))))
    )
    action = "session.allocate()\nexcept RuntimeError as error:\n    print(child_server._outcome_of(error, session))"
    before = "session = litert_worker.Session(); session.load(str(path), 1, False)"
    assert outcome(tmp_path / "a.tflite", action, before) == "memory"
