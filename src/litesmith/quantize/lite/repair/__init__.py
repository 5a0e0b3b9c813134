"""Changes that make a model bear quantization better. Each is kept only if the result measures better."""
