"""Runs files in MediaPipe Tasks. It reads a pickled list of (task, path, array), and pickles the results."""

import os
import pickle
import socket
import sys

import numpy as np

# MediaPipe uploads usage metrics. They go to a proxy on a port of ours that accepts nothing.
closed = socket.socket()
closed.bind(("127.0.0.1", 0))
for name in ("https_proxy", "http_proxy", "all_proxy", "no_proxy"):
    os.environ[name] = os.environ[name.upper()] = (
        "" if name == "no_proxy" else f"http://127.0.0.1:{closed.getsockname()[1]}"
    )


def scores_of(result):
    return {each.category_name: each.score for each in result.classifications[0].categories}


def run(task, path, array):
    import mediapipe as mp
    from mediapipe.tasks.python import audio, vision
    from mediapipe.tasks.python.components.containers import AudioData

    if task == "audio-classifier":
        with audio.AudioClassifier.create_from_model_path(path) as classifier:
            return scores_of(classifier.classify(AudioData.create_from_array(array, 8000))[0])
    image = mp.Image(mp.ImageFormat.SRGB, array)
    if task == "image-classifier":
        with vision.ImageClassifier.create_from_model_path(path) as classifier:
            return scores_of(classifier.classify(image))
    if task == "image-embedder":
        with vision.ImageEmbedder.create_from_model_path(path) as embedder:
            return np.array(embedder.embed(image).embeddings[0].embedding)
    if task == "image-segmenter":
        with vision.ImageSegmenter.create_from_model_path(path) as segmenter:
            masks = segmenter.segment(image).confidence_masks
            return {
                name: mask.numpy_view().squeeze().copy() for name, mask in zip(segmenter.labels, masks, strict=True)
            }
    with vision.ObjectDetector.create_from_model_path(path) as detector:
        found = [(each.categories[0].category_name, each.bounding_box) for each in detector.detect(image).detections]
        return sorted((name, box.origin_x, box.origin_y, box.width, box.height) for name, box in found)


if __name__ == "__main__":
    pickle.dump([run(*job) for job in pickle.load(sys.stdin.buffer)], sys.stdout.buffer)
