"""Reads HDF5 files. A damaged one can crash or hang the HDF5 library, so that never runs in this process.

Keras writes the plainest form of the format, which `structure` and `elements` read in place. Any other form is first
copied into that one by h5py, in a child process.
"""

from litesmith.formats.hdf5.file import Hdf5File, StoredArray

__all__ = ["Hdf5File", "StoredArray"]
