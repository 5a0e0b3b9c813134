"""The attribute in which an importer keeps the statistics of a batch norm that it has expanded."""

MOMENTS_ATTR = "_moments"
"""On a `tf.Identity`: the mean and the variance that its operand had in training, stacked, each shaped to broadcast."""
