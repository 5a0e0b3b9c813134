"""The string hashes, and their lowering for integers, against TensorFlow."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects.kernels.hashes import fingerprint, sip_hash
from support.end_to_end import Converted, assert_same

pytestmark = pytest.mark.slow

BUCKETS, KEY = (1 << 62) + 135, (5, 1 << 61)


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


def test_strings_of_every_length(tf):
    texts = [np.random.default_rng(size).bytes(size) for size in range(200)]
    fast, strong = tf.strings.to_hash_bucket_fast(texts, BUCKETS), tf.strings.to_hash_bucket_strong(texts, BUCKETS, KEY)
    assert [fingerprint(text) % BUCKETS for text in texts] == fast.numpy().tolist()
    assert [sip_hash(text, KEY) % BUCKETS for text in texts] == strong.numpy().tolist()


def test_integers_of_every_length(tf, tmp_path):
    numbers = np.random.default_rng(0).integers(-(1 << 63), (1 << 63) - 1, (4, 64)) >> np.arange(64)

    def buckets(x):
        texts = [tf.as_string(each) for each in (x, tf.cast(x, tf.int32), tf.cast(x, tf.int8))]
        fast = [tf.strings.to_hash_bucket_fast(text, BUCKETS) for text in texts]
        return tf.stack([*fast, tf.strings.to_hash_bucket_strong(texts[1], 1000, KEY)])

    function = tf.function(buckets, input_signature=[tf.TensorSpec((None, 64), tf.int64)])
    litesmith.convert(function, require_check=True).save(tmp_path / "m.tflite")
    assert_same(Converted(tmp_path / "m.tflite")([numbers]), [buckets(numbers)])


@pytest.mark.parametrize("dtype", ["string", "int32"])
def test_other_strings_are_refused(tf, dtype):
    @tf.function(input_signature=[tf.TensorSpec((2,), dtype)])
    def buckets(x):
        return tf.strings.to_hash_bucket_fast(x if dtype == "string" else tf.as_string(x, width=4), 9)

    with pytest.raises(litesmith.ConversionError, match="only integers can be hashed"):
        litesmith.convert(buckets)
