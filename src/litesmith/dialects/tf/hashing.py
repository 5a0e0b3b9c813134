"""Hash buckets of strings, and the decimal strings by which integers are hashed."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import SameShape
from litesmith.dialects.kernels import hashes
from litesmith.errors import ConversionError
from litesmith.ir import Array, Attr, dtypes


class AsString(SameShape, name="tf.AsString"):
    width = Attr(-1)
    fill = Attr("")  # It pads only up to a width.
    precision = Attr(-1)  # This and the next two are for floats.
    scientific = Attr(False)
    shortest = Attr(False)
    result_dtype = dtypes.STRING

    @property
    def is_foldable(self) -> bool:  # type: ignore[override]
        return self.writes_plain_integers

    @property
    def writes_plain_integers(self) -> bool:
        return self.x.dtype.is_integer and self.width < 0

    def evaluate(self, x: Array) -> Array:
        if x.dtype.kind not in "iu" or self.width >= 0:
            raise ConversionError("AsString is interpreted only for integers, without a width")
        return np.array([b"%d" % number for number in x.ravel().tolist()], object).reshape(x.shape)


class HashBucket(SameShape):
    num_buckets = Attr[int]()
    result_dtype = dtypes.I64

    def hash(self, text: bytes) -> int:
        raise NotImplementedError

    def evaluate(self, x: Array) -> Array:
        texts = (text.encode() if isinstance(text, str) else text for text in x.ravel().tolist())
        return np.array([self.hash(text) % self.num_buckets for text in texts], np.int64).reshape(x.shape)


class StringToHashBucketFast(HashBucket, name="tf.StringToHashBucketFast"):
    def hash(self, text: bytes) -> int:
        return hashes.fingerprint(text)


class StringToHashBucketStrong(HashBucket, name="tf.StringToHashBucketStrong"):
    key = Attr[tuple[int, ...]]()

    def hash(self, text: bytes) -> int:
        return hashes.sip_hash(text, self.key)
