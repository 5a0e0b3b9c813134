"""The layout of images in the tf dialect."""
