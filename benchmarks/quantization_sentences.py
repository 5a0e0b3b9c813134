"""Quantizes MiniLM from make_zoo.py, and compares its sentence embeddings with the float model's.

    python benchmarks/quantization_sentences.py ZOO/all-MiniLM-L6-v2 --quantize auto

The sentences are those of Python's own help topics, padded to the model's 128 tokens. Needs `tokenizers<1` too.
"""

import argparse
import re
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from tokenizers import Tokenizer

import litesmith

TOKENS = 128


def samples(count):
    text = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][A-Za-z ,'-]{20,400}\.", text)))
    tokenizer = Tokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokenizer.enable_padding(length=TOKENS)
    return [
        {"input_ids": np.array([each.ids], np.int32), "attention_mask": np.array([each.attention_mask], np.int32)}
        for each in tokenizer.encode_batch(np.random.default_rng(0).choice(sentences, count, replace=False).tolist())
    ]


def embeddings(model, calls):
    """The mean of each sentence's tokens, at unit length."""
    run = Interpreter(model_content=bytes(model), num_threads=1).get_signature_runner()
    sums = np.stack([call["attention_mask"][0] @ run(**call)["hidden"][0] for call in calls])
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--quantize", nargs="+", default=["auto"])
    args = parser.parse_args()
    calls = samples(164)
    calibration, scored = calls[:64], calls[64:]
    want = embeddings(litesmith.convert(args.model / "saved_model", verify=False), scored)
    for mode in args.quantize:
        result = litesmith.convert(args.model / "saved_model", quantize=mode, calibration=calibration, keep_failed=True)
        cosines = (embeddings(result, scored) * want).sum(1)
        print(result.report, f"{mode}: cosine {cosines.mean():.4f} on average, {cosines.min():.4f} at least", sep="\n")


if __name__ == "__main__":
    main()
