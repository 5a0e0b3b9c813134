"""NumPy routines that several ops share. They know nothing of ops or values."""
