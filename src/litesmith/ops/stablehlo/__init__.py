"""The stablehlo and mhlo dialects."""
