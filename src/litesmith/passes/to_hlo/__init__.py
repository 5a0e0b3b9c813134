"""Lowers tf ops to StableHLO, for `--op-set stablehlo`. `lowering` has the passes."""
