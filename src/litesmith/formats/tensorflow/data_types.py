"""TensorFlow's `DataType` enum."""

# In the order of their numbers, each with the MLIR type that it stands for.
_TABLE = """
INVALID=!tf_type.invalid FLOAT=f32 DOUBLE=f64 INT32=i32 UINT8=ui8 INT16=i16 INT8=i8 STRING=!tf_type.string
COMPLEX64=complex<f32> INT64=i64 BOOL=i1 QINT8=!tf_type.qint8 QUINT8=!tf_type.quint8 QINT32=!tf_type.qint32
BFLOAT16=bf16 QINT16=!tf_type.qint16 QUINT16=!tf_type.quint16 UINT16=ui16 COMPLEX128=complex<f64> HALF=f16
RESOURCE=!tf_type.resource VARIANT=!tf_type.variant UINT32=ui32 UINT64=ui64 FLOAT8_E5M2=f8E5M2
FLOAT8_E4M3FN=f8E4M3FN FLOAT8_E4M3FNUZ=f8E4M3FNUZ FLOAT8_E4M3B11FNUZ=f8E4M3B11FNUZ FLOAT8_E5M2FNUZ=f8E5M2FNUZ
INT4=i4 UINT4=ui4 INT2=i2 UINT2=ui2 FLOAT4_E2M1FN=f4E2M1FN
"""
_PAIRS = [pair.split("=") for pair in _TABLE.split()]

NUMBERS = {f"DT_{name}": number for number, (name, _) in enumerate(_PAIRS)}
MLIR_NAMES = tuple(mlir_name for _, mlir_name in _PAIRS)
REFERENCE = 100
"""Added to a type's number, it makes the type of a TensorFlow 1 variable: `DT_FLOAT_REF`."""
