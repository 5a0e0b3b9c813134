"""Lowers the source dialects to tfl: multi-op patterns first, which lowering would destroy, and then single ops."""

from litesmith.ir.builtin import REFUSAL as REFUSAL
