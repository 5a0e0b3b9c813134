"""Model files to IR, one module or folder per format."""
