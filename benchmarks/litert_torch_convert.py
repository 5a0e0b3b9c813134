"""The peer for PyTorch: litert-torch on a .pt2 file, behind litesmith's flags.

litert_torch_convert.py convert MODEL.pt2 -o OUT
"""

import argparse

import litert_torch
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("verb", choices=["convert"])
parser.add_argument("model")
parser.add_argument("-o", required=True)
args = parser.parse_args()

program = torch.export.load(args.model)
litert_torch.convert(program.module(), *program.example_inputs).export(args.o)
