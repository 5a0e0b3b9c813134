"""Wrote the programs in this folder, with PyTorch 2.13. Tests that run without PyTorch, and the fuzzer, read them."""

from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(2))
        self.words = nn.Embedding(9, 4)
        self.head = nn.Linear(4, 9)
        self.head.weight = self.words.weight

    def forward(self, image, tokens):
        features = self.stem(image).flatten(2).transpose(1, 2)
        queries = self.words(tokens)
        queries[:, 0] += features.mean(1)
        attended = nn.functional.scaled_dot_product_attention(queries, features, features)
        return {"logits": self.head(attended), "count": (tokens > 0).sum(1) * tokens.shape[1]}


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(3, 2).T)

    def forward(self, x):
        self.total += torch.cond(x.sum() > 0, lambda x: x.relu(), lambda x: x.flip(0) * 2, (x,))
        first, second = self.total.split([1, 2], 1)
        return torch.cat([second, first], 1)


def save(name, model, calls, **options):
    program = torch.export.export(model.eval(), calls[0], **options)
    for module in program.graph_module.modules():
        for node in module.graph.nodes:  # The file keeps no path of the computer that made it.
            frames = [each for each in (node.meta.get("stack_trace") or "").split("File ") if str(HERE) in each]
            node.meta["stack_trace"] = "".join(f"File {each}" for each in frames).replace(f"{HERE}/", "")
    torch.export.save(program, HERE / f"{name}.pt2")
    arrays = {}
    for index, inputs in enumerate(calls):
        results = model(*inputs)
        arrays |= {f"{index}/in/{position}": x.numpy() for position, x in enumerate(inputs)}
        results = results if isinstance(results, dict) else {"output_0": results}
        arrays |= {f"{index}/out/{key}": x.detach().numpy() for key, x in results.items()}
    np.savez(HERE / f"{name}.npz", **arrays)


torch.manual_seed(0)
batch, length = torch.export.Dim("batch"), torch.export.Dim("length", min=4, max=20)
pairs = [(torch.randn(n, 3, 4, 4), torch.randint(9, (n, m))) for n, m in ((2, 5), (1, 7))]
save("network", Network(), pairs, dynamic_shapes=({0: batch}, {0: batch, 1: length}))
save("counter", Counter(), [(torch.randn(2, 3) + shift,) for shift in (2, -2, 1)])
