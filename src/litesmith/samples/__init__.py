"""The user's inputs, for the check and for calibration: arrays, files and photos."""
