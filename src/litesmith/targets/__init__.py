"""Facts about runtimes and devices: what they support, op versions and costs."""
