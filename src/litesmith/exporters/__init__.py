"""IR to model files, one module or folder per format."""
