"""The peer for language models: litert-torch's export of a model folder, with the context that litesmith defaults to.

litert_torch_export.py FOLDER OUT_FOLDER RECIPE
"""

import importlib
import os
import sys
import types

os.environ["USE_HUB_KERNELS"] = "NO"
sys.modules["kernels"] = None

# Two modules of litert-torch 0.10 import a schema from TensorFlow, which it does not install. LiteRT has the same one.
for name in ("transformers.modeling_utils", "litert_torch"):
    importlib.import_module(name)
stand_in = types.ModuleType("tensorflow")
stand_in.schema_py_generated = importlib.import_module("ai_edge_litert.schema_py_generated")
PACKAGES = ("tensorflow", "tensorflow.lite", "tensorflow.lite.python")
sys.modules |= dict.fromkeys(PACKAGES, stand_in)
for name in ("export_hf.model_ext.bonsai_flux2.bonsai_flux2", "layers.lora"):
    importlib.import_module(f"litert_torch.generative.{name}")
for name in PACKAGES:
    del sys.modules[name]

folder, out, recipe = sys.argv[1:]
exporter = importlib.import_module("litert_torch.generative.export_hf.export")
exporter.export(folder, out, quantization_recipe=recipe, cache_length=1024, prefill_lengths=[128])
