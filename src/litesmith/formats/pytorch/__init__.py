"""The `.pt2` archives that `torch.export.save` writes, read without PyTorch and without unpickling."""
