import re
import shutil
import subprocess

import pytest

from litesmith.dialects.tfl.custom import Custom
from litesmith.errors import ConversionError
from litesmith.exporters.microcontroller import companions, footprint, write_c_files
from litesmith.exporters.tflite import tflite_bytes
from litesmith.targets.arena import safe_arena_bytes
from support.rules import build

AWKWARD = 'x */ "\n#error injected ??/\\'

RESOLVER_STUB = """
#include <cstdio>
enum TfLiteStatus { kTfLiteOk, kTfLiteError };
struct TFLMRegistration {};
#define TF_LITE_ENSURE_STATUS(call) if ((call) != kTfLiteOk) return kTfLiteError
namespace tflite {
template <int room> struct MicroMutableOpResolver {
  int used = 0;
  TfLiteStatus Add() { return ++used <= room ? kTfLiteOk : kTfLiteError; }
  TfLiteStatus AddConv2D() { return Add(); }
  TfLiteStatus AddCumSum() { return Add(); }
  TfLiteStatus AddCustom(const char* name, TFLMRegistration*) { std::fputs(name, stderr); return Add(); }
};
}
"""
PROGRAM = """
#include <cstdint>
#include "2 words.h"
#include "2 words_ops.h"
TFLMRegistration* Register_x_error_injected() { return nullptr; }
int main() {
  model_2_words_resolver resolver;
  if (model_2_words_add_ops(resolver) != kTfLiteOk || resolver.used != 3) return 1;
  std::fwrite(model_2_words_data, 1, MODEL_2_WORDS_SIZE, stdout);
  return reinterpret_cast<std::uintptr_t>(model_2_words_data) % 16;
}
"""


@pytest.fixture
def module():
    def make(g):
        y = g.cumsum(g.conv(g.conv(g.input(1, 4, 4, 2))), 1)
        return g.create(Custom, [y], {"custom_code": AWKWARD}, types=[y.type]).result

    module = build(make)
    module.entries[0].export_as("serving_default", [AWKWARD], ["y"])
    return module


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_files_compile_to_the_model_and_its_resolver(module, tmp_path):
    data, source = tflite_bytes(module), tmp_path / "2 words.cc"
    write_c_files(module, data, source)
    (stub := tmp_path / "tensorflow/lite/micro/micro_mutable_op_resolver.h").parent.mkdir(parents=True)
    stub.write_text(RESOLVER_STUB)
    (tmp_path / "main.cc").write_text(PROGRAM)
    flags = ["-std=c++11", "-Wall", "-Wextra", "-Werror", "-I."]
    subprocess.run(["g++", *flags, "main.cc", source.name, "-o", "program"], cwd=tmp_path, check=True)
    ran = subprocess.run([tmp_path / "program"], capture_output=True, check=True)
    assert (ran.stdout, ran.stderr.decode()) == (data, AWKWARD)


def test_the_header_leaves_room_above_the_estimate(module, tmp_path):
    write_c_files(module, tflite_bytes(module), tmp_path / "m.cc")
    sizes = dict(re.findall(r"#define M_(\w+) (\d+)", (tmp_path / "m.h").read_text()))
    assert int(sizes["SIZE"]) == footprint(module)["flash"]
    least = max(1.1 * footprint(module)["arena"], safe_arena_bytes(module))
    assert least <= int(sizes["ARENA_SIZE"]) < least + 1024


def test_one_file_that_cannot_be_written_keeps_the_others_away(module, tmp_path):
    companions(tmp_path / "m.cc")[1].mkdir()
    with pytest.raises(ConversionError, match=r"m_ops\.h"):
        write_c_files(module, tflite_bytes(module), tmp_path / "m.cc")
    assert [path.name for path in tmp_path.iterdir()] == ["m_ops.h"]
