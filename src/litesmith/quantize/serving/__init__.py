"""The back end for TensorFlow and XLA servers: from tf ops to tf ops, to be written as a SavedModel or a GraphDef.

prepare -> lift each layer into a function -> calibrate -> annotate types -> swap the functions' bodies -> lower

A "unit" is the call of one such function. An emitter for each op set builds the quantized bodies.
"""
