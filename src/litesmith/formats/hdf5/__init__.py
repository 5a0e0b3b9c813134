"""Reads HDF5 files. A damaged one can crash or hang the HDF5 library, so h5py runs in a child process.

The child lists what the file holds and where each array lies. The arrays are then read in place, when they are wanted.
"""

from litesmith.formats.hdf5.file import Hdf5File, StoredArray

__all__ = ["Hdf5File", "StoredArray"]
