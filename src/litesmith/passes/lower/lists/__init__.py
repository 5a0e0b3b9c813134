"""TensorLists and TensorArrays, lowered to plain tensors."""
