"""Write the full-size PyTorch benchmark models, with their trained weights, as .pt2 files.

    make_torch_zoo.py OUT_DIR [NAME...]

A NAME is a Hugging Face model. Needs torch and transformers.
"""

import json
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import hf_hub_download

ZOO = ["microsoft/resnet-50", "facebook/dinov2-small", "sentence-transformers/all-MiniLM-L6-v2", "openai/whisper-tiny"]
TOKENS = 128


class Wrapper(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model


class Classifier(Wrapper):
    def forward(self, image):
        return {"logits": self.model(image).logits}


class ImageEncoder(Wrapper):
    def forward(self, image):
        return {"hidden": self.model(image).last_hidden_state}


class TextEncoder(Wrapper):
    def forward(self, input_ids, attention_mask):
        return {"hidden": self.model(input_ids, attention_mask).last_hidden_state}


class SpeechEncoder(Wrapper):
    def forward(self, features):
        return {"hidden": self.model.get_encoder()(features).last_hidden_state}


def load(name):
    """The model, and inputs to export it with."""
    config = transformers.AutoConfig.from_pretrained(name)
    image = torch.zeros(1, 3, 224, 224)
    if config.architectures[0].endswith("ForImageClassification"):
        return Classifier(transformers.AutoModelForImageClassification.from_pretrained(name)), (image,)
    model = transformers.AutoModel.from_pretrained(name)
    if hasattr(config, "num_mel_bins"):
        return SpeechEncoder(model), (torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions),)
    if hasattr(config, "vocab_size"):
        return TextEncoder(model), tuple(torch.ones(1, TOKENS, dtype=torch.int64) for _ in range(2))
    return ImageEncoder(model), (image,)


if __name__ == "__main__":
    for name in sys.argv[2:] or ZOO:
        folder = Path(sys.argv[1], f"torch-{name.split('/')[-1]}")
        folder.mkdir(parents=True, exist_ok=True)
        model, inputs = load(name)
        torch.export.save(torch.export.export(model.eval(), inputs), folder / "model.pt2")
        if isinstance(model, Classifier):
            settings = json.loads(Path(hf_hub_download(name, "preprocessor_config.json")).read_text())
            scaling = {"mean": settings["image_mean"], "std": settings["image_std"]}
            (folder / "preprocess.json").write_text(json.dumps(scaling))
