"""Every flag of `litesmith opt`, by the module that defines its pass. A module is imported only if it is asked for."""

from __future__ import annotations

import importlib

from litesmith.errors import UsageError
from litesmith.ir import Pass

_FLAGS_BY_MODULE = {
    "passes.canonicalize.control.calls": "inline symbol-dce",
    "passes.canonicalize.control.functional": "tf-functional-control-flow-to-regions",
    "passes.canonicalize.cse": "cse",
    "passes.canonicalize.executor": "tf-executor-to-functional-conversion",
    "passes.canonicalize.shapes.share": "tf-share-dynamic-sizes",
    "passes.canonicalize.simplify": "simplify",
    "passes.canonicalize.state.accesses": "tf-device-decompose-resource-ops tf-forward-variable-accesses",
    "passes.canonicalize.state.freeze": "tf-freeze-variables tf-saved-model-freeze-variables",
    "passes.legalize.blockers": "tfl-runtime-verify",
    "passes.legalize.foreign": """
        emit-custom-ops emit-select-tf-ops tfl-emit-select-tf-ops tfl-lift-tflite-flex-ops tfl-raise-custom-ops
    """,
    "passes.legalize.stages": "fix-batch-size tfl-fit-kernels tfl-substitute-ops",
    "passes.lower.control": "tf-simplify-control-flow tfl-legalize-control-flow-and-state",
    "passes.lower.control.regions": "tfl-legalize-control-flow tfl-legalize-tf-while",
    "passes.lower.control.resources": "tfl-insert-call-once-op tfl-legalize-hashtables-tf tfl-legalize-variables-tf",
    "passes.lower.hlo": "build-stablehlo-composite composite-lowering tf-legalize-hlo",
    "passes.lower.hlo.assertions": "drop-shape-assertions",
    "passes.lower.hlo.lowering": "tf-xla-call-module-serialization",
    "passes.lower.aten": "tf-legalize-aten",
    "passes.lower.onnx": "tf-legalize-onnx",
    "passes.lower.precision": "tf-compute-in-float32",
    "passes.lower.stubs": "tfl-prepare-composite-funcs-tf",
    "passes.lower.tf_to_tfl": "tf-drop-assertions tf-einsum tfl-decompose-tf tfl-legalize-tf tfl-prepare-tf",
    "passes.lower.unfuse": "tf-unfuse-kernels",
    "passes.optimize.layout.assignment": "tf-layout-assignment tf-layout-optimization tf-move-transposes",
    "passes.optimize.layout.space_to_depth": "tf-space-to-depth",
    "passes.optimize.rnn.chunks": "tfl-chunk-loop-outputs",
    "passes.optimize.rnn.hoist": "tf-hoist-input-projection",
    "passes.optimize.rnn.lstm": "tfl-fuse-lstm",
    "passes.optimize.rnn.unroll": "tf-unroll-loops",
    "passes.optimize.rounds": """
        tfl-optimize tfl-optimize-batch-matmul tfl-optimize-broadcast-like tfl-push-transpose-through-ewise
    """,
    "passes.optimize.sparsity": "tfl-sparsify",
    "passes.optimize.speed": """
        tfl-compute-only-what-is-read tfl-merge-parallel-layers tfl-reorder-products tfl-scale-in-one-pass
        tfl-speed-up-loops tfl-split-large-depthwise tfl-winograd
    """,
    "passes.partition.annotation": "tfl-tac-filter tfl-target-annotation",
    "passes.partition.picking": "tfl-pick-subgraphs",
    "passes.partition.subgraphs": "tfl-fold-constants-to-subgraph tfl-raise-target-subgraphs",
    "passes.partition.views": "tfl-compute-cost tfl-get-alternative-subgraph tfl-get-op-cost",
    "passes.optimize.integer_kernels": "tfl-speed-up-integers",
    "passes.optimize.npu": "tfl-speed-up-for-npu",
    "passes.schedule.flattening": "tfl-drop-flattening",
    "passes.schedule.order": "tfl-order-for-memory",
    "passes.to_hlo.lowering": "stablehlo-name-main stablehlo-verify tf-stablehlo",
    "passes.upstream.decompositions": "test-tf-lower-tf tf-unroll-batch-matmul",
    "passes.upstream.executor": """
        tf-executor-break-up-islands tf-executor-graph-pruning tf-executor-island-coarsening
        tf-executor-split-into-island-per-op tf-functional-to-executor-conversion
    """,
    "passes.upstream.flags": """
        loop-invariant-code-motion tf-hoist-loop-invariant tf-readonly-references-to-resources
        tf-tensor-array-ops-decomposition tf-tensor-list-ops-decomposition tf-xla-call-module-deserialization
        tfl-identify-dilated-conv tfl-legalize-chlo tfl-legalize-hlo tfl-lower-static-tensor-list tfl-reduce-while
    """,
    "passes.upstream.flex_fallback": "quant-raise-flex-fallback tfl-fallback-to-flex",
    "passes.upstream.global_tensors": "tf-saved-model-freeze-global-tensors tf-saved-model-optimize-global-tensors",
    "passes.upstream.kernel_fusion": "tf-fused-kernel-matcher tf-gpu-op-fusion",
    "passes.upstream.outlining": "tf-region-control-flow-to-functional",
    "passes.upstream.prepare_hlo": "prepare-hlo",
    "passes.upstream.shape_inference": "tf-shape-inference",
    "passes.upstream.standard_pipeline": "canonicalize tf-optimize tf-standard-pipeline",
    "passes.upstream.tac": """
        tfl-device-transform-gpu tfl-device-transform-nnapi tfl-get-arithmetic-count tfl-gpu-compatibility
        tfl-rank-reduction
    """,
    "passes.upstream.tpu_space_to_depth": "tf-tpu-space-to-depth-pass",
    "quantize.lite.given_types": "tfl-fuse-qdq tfl-propagate-qsv tfl-quantize-variables",
    "quantize.lite.passes": """
        tfl-default-quant tfl-modify-io-nodes tfl-post-quantize tfl-post-quantize-remove-qdq tfl-prepare-quantize
        tfl-prepare-quantize-dynamic-range tfl-quantize
    """,
    "quantize.serving.aggregators": """
        quant-convert-tf-custom-aggregator-op-to-quant-stats quant-insert-custom-aggregation-ops
        tf-quant-convert-tf-custom-aggregator-op-to-quant-stats tf-quant-insert-custom-aggregation-ops
    """,
    "quantize.serving.annotate": """
        quant-prepare-quantize quant-prepare-quantize-drq quant-preprocess-op tf-quant-prepare-quantize
        tf-quant-prepare-quantize-drq tf-quant-preprocess-op
    """,
    "quantize.serving.dumps": "quant-add-dump-tensor-op tf-quant-add-dump-tensor-op",
    "quantize.serving.hlo_integers": "stablehlo-legalize-quant-to-math",
    "quantize.serving.hlo_passes": """
        stablehlo-fold-constant-transpose stablehlo-insert-weight-param stablehlo-nchw-convolution-to-nhwc
        stablehlo-post-quantize stablehlo-prepare-quantize stablehlo-quantize stablehlo-quantize-composite-functions
        stablehlo-replace-stablehlo-ops-in-main-function-with-xla-call-module-ops stablehlo-unwrap-xla-call-module-op
        stablehlo-xla-call-module-to-call tf-stablehlo-fold-constant-transpose tf-stablehlo-insert-weight-param
        tf-stablehlo-nchw-convolution-to-nhwc tf-stablehlo-post-quantize tf-stablehlo-prepare-quantize
        tf-stablehlo-quantize tf-stablehlo-quantize-composite-functions
        tf-stablehlo-replace-stablehlo-ops-in-main-function-with-xla-call-module-ops
        tf-stablehlo-unwrap-xla-call-module-op tf-stablehlo-xla-call-module-to-call
    """,
    "quantize.serving.lifting": """
        quant-lift-quantizable-spots-as-functions quant-lift-quantizable-spots-as-functions-drq
        stablehlo-lift-quantizable-spots-as-functions tf-quant-lift-quantizable-spots-as-functions
        tf-quant-lift-quantizable-spots-as-functions-drq tf-stablehlo-lift-quantizable-spots-as-functions
    """,
    "quantize.serving.lowering": "quant-fold-parameters",
    "quantize.serving.prepare": """
        quant-cast-bf16-ops-to-f32 quant-convert-fake-quant-to-qdq quant-prepare-lifting tf-quant-cast-bf16-ops-to-f32
        tf-quant-convert-fake-quant-to-qdq tf-quant-prepare-lifting tf-to-quant
    """,
    "quantize.serving.swapping": """
        quant-insert-quantized-functions quant-post-quantize quant-quantize quant-quantize-composite-functions
        quant-quantize-weights tf-quant-insert-quantized-functions tf-quant-post-quantize tf-quant-quantize
        tf-quant-quantize-composite-functions tf-quant-quantize-weights
    """,
    "quantize.serving.to_lite": """
        compose-uniform-quantized-type stablehlo-quantized-ops-to-tfl-qdq tfl-fuse-declared-quantization
        tfl-fuse-opened-quantized-ops
        uniform-quantized-stablehlo-to-tfl
    """,
    "quantize.serving.uniform_to_hlo": "quant-convert-tf-quant-ops-to-mhlo",
    "quantize.serving.xla": "quant-replace-cast-hacks-with-tf-xla-ops tf-quant-replace-cast-hacks-with-tf-xla-ops",
}  # fmt: skip
MODULE_OF_FLAG = {flag: f"litesmith.{module}" for module, flags in _FLAGS_BY_MODULE.items() for flag in flags.split()}


def find_pass(flag: str) -> Pass:
    if flag not in MODULE_OF_FLAG:
        import difflib

        close = difflib.get_close_matches(flag, MODULE_OF_FLAG, 1)
        hint = (f"did you mean -{close[0]}? " if close else "") + "`litesmith opt --list-passes` shows them all"
        raise UsageError(f"there is no pass or option -{flag}", hint=hint)
    members = vars(importlib.import_module(MODULE_OF_FLAG[flag])).values()
    return next(each for each in members if isinstance(each, Pass) and flag in (each.name, *each.aliases))


def all_passes() -> dict[str, Pass]:
    """Every pass by each of its flags, in alphabetical order."""
    return {flag: find_pass(flag) for flag in sorted(MODULE_OF_FLAG)}
