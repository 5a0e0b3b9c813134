"""The tokens that calibrate a language model, and others on which it is measured."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array
from litesmith.language.calibration import write_text
from litesmith.language.chat import QUESTION
from litesmith.language.decoder import Decoder
from litesmith.language.settings import read_text
from litesmith.language.tokenizer import Tokenizer

_LENGTH = 80
_SEQUENCES = 36
_SHORT_LENGTH = 128
_MOST_CHARACTERS = 1 << 20
_LEAST_TOKENS = 64

_HELD_OUT = """\
The first bridge over the river was built of wood, and it lasted for only eleven years. When a flood carried it away, \
the town council asked an engineer from the coast to design one of stone. She began by measuring the depth of the \
water in every season, because the foundations had to rest on rock and not on the sand above it. The work took four \
summers and cost twice as much as had been planned, but the bridge is still in use today.

Bread rises because yeast feeds on the sugars in flour and gives off carbon dioxide. The gas is trapped by gluten, a \
network of proteins that forms when the dough is kneaded. If the kitchen is cold, the process takes longer, and many \
bakers prefer this, since a slow rise gives the loaf more flavor.

"Did you remember to lock the door?" he asked as they reached the station.
"I thought you had the key," his sister said. They looked at each other, and then at the train, which was already \
beginning to move.

To find a name in a sorted list, a program does not need to read every entry. It compares the name with the one in the \
middle, throws away the half that cannot contain it, and repeats this until one entry is left. A list of a million \
names therefore takes about twenty steps. The method is called binary search, and it is easy to get wrong: the most \
common mistake is to stop one step too early.

A shop sells pencils for 40 cents each and notebooks for 3 dollars. If a student buys five pencils and two notebooks, \
the pencils cost 2 dollars and the notebooks cost 6 dollars, so the total is 8 dollars.
"""

# Enough to tell the strong channels from the weak, which is all that 8 bits need.
_SHORT_CALIBRATION = """\
Most of the world's fresh water is frozen, and nearly all the rest lies underground. In 1962, after three dry years, \
farmers in the valley drilled new wells (some over 200 meters deep) and changed what they grew. Why did it work? \
"We were lucky," one of them told me, "and we listened to our neighbors."

def mean(values):
    return sum(values) / len(values)

Here are two tips for a good night's sleep:
1. Go to bed at the same time every day.
2. Keep your room dark, cool and quiet.
"""


class Texts(NamedTuple):
    calibration: Array
    """[sequences, tokens]"""

    origin: str
    held_out: list[int]


def held_out_tokens(tokenizer: Tokenizer) -> list[int]:
    return tokenizer.start_ids + tokenizer.encode(_HELD_OUT)


def choose_texts(decoder: Decoder, tokenizer: Tokenizer, file: Path | None, *, is_narrow: bool) -> Texts:
    """The user's text; or else the model's own for 4 bits, and a short built-in one for 8."""
    length = min(_LENGTH if is_narrow else _SHORT_LENGTH, decoder.context)
    if file is not None:
        return _from_file(file, tokenizer, length, _SEQUENCES if is_narrow else 2)
    if is_narrow:
        tokens, origin = write_text(decoder, _openings(tokenizer, length), length), "the model's own text"
    else:
        tokens = np.array([(tokenizer.start_ids + tokenizer.encode(_SHORT_CALIBRATION))[:length]])
        origin = "a built-in text"
    return Texts(tokens, origin, held_out_tokens(tokenizer))


def _from_file(file: Path, tokenizer: Tokenizer, length: int, count: int) -> Texts:
    """Its last fifth is held out, and the sequences are spread evenly over the rest."""
    tokens = tokenizer.encode(read_text(file)[:_MOST_CHARACTERS])
    if len(tokens) < _LEAST_TOKENS:
        hint = "give a few pages of text, or leave out --calibration"
        raise ConversionError(f"it has only {len(tokens)} tokens", hint=hint, file=str(file))
    cut, start = len(tokens) * 4 // 5, tokenizer.start_ids
    length = min(length - len(start), cut)
    offsets = np.linspace(0, cut - length, min(count, cut // length)).astype(int)
    return Texts(np.array([start + tokens[at : at + length] for at in offsets]), str(file), start + tokens[cut:])


def _openings(tokenizer: Tokenizer, length: int) -> list[list[int]]:
    """A random common token each. For a chat model, every fourth opens a user's turn, which the model then writes."""
    firsts = np.random.default_rng(0).integers(tokenizer.size // 128, tokenizer.size // 4 + 1, _SEQUENCES)
    openings = [[*tokenizer.start_ids, first] for first in firsts.tolist()]
    if tokenizer.template is not None:
        turn = tokenizer.encode(tokenizer.template.examples()[0][1].partition(QUESTION)[0])
        if 0 < len(turn) <= length * 2 // 3:
            openings[3::4] = [turn] * len(openings[3::4])
    return openings
