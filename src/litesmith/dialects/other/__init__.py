"""The smaller dialects: tf_executor, tf_device, quant and the like."""
