"""A model folder's weights, as deferred float32 constants with any LoRA adapter merged in."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from litesmith.errors import ConversionError
from litesmith.formats.safetensors import StoredTensor, read_safetensors
from litesmith.ir import Array, Dense, dtypes
from litesmith.language.decoder import Matrix
from litesmith.language.settings import Settings, read_json

# Older releases of transformers saved these buffers, which follow from the configuration.
_BUFFERS = re.compile(r".*\.(rotary_emb\.inv_freq|attn\.bias|attn\.masked_bias)")
_PREFIXES = re.compile(r"^(base_model\.model\.)?(model\.|transformer\.)?")

# These say how an adapter was trained or where it applies, which its tensors show.
_HARMLESS_IN_ADAPTER = """
    auto_mapping base_model_name_or_path exclude_modules fan_in_fan_out inference_mode layers_pattern
    layers_to_transform lora_dropout megatron_core peft_version qalora_group_size revision target_modules task_type
    modules_to_save bias eva_config ensure_weight_tying
""".split()  # noqa: SIM905
# The other ways to start an adapter change the base model's weights too.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")


class _Update(NamedTuple):
    """A LoRA update to a matrix: `scale * up @ down`."""

    down: StoredTensor
    up: StoredTensor
    scale: float


class Checkpoint:
    """Tensors by name, less the prefix `model.` or `transformer.`. Each has to be taken, or the model is refused."""

    def __init__(self, folder: Path, adapter: Path | None = None) -> None:
        self._folder = folder
        self._tensors = {name: tensor for file in _shards(folder) for name, tensor in _read(file).items()}
        self._updates: dict[str, _Update] = {}
        self._taken: set[str] = set()
        self.adapted: set[str] = set()
        if adapter is not None:
            self._add_adapter(adapter)

    def __contains__(self, name: str) -> bool:
        return name in self._tensors

    def array(self, name: str, *shape: int) -> Array:
        return self._take(name, shape).rows(0, shape[0]).copy()

    def matrices(self, name: str, rows: Sequence[int], width: int, *, transposed: bool = False) -> tuple[Matrix, ...]:
        """A matrix, cut into parts of so many rows. A `transposed` one is stored with a column for each output."""
        total = sum(rows)
        tensor = self._take(name, (width, total) if transposed else (total, width))
        update = self._updates.pop(name, None)
        if update and (update.up.shape[0], update.down.shape[1]) != (total, width):
            raise self._error(f"the adapter's update to '{name}' does not fit it", "it was trained on another model")

        def read(first: int, stop: int) -> Array:
            weights = tensor.rows(0, width).T[first:stop] if transposed else tensor.rows(first, stop)
            if update is None:
                return weights
            merged: Array = update.scale * update.up.rows(first, stop) @ update.down.rows(0, update.down.shape[0])
            merged += weights
            return merged

        return tuple(
            Matrix(Dense.deferred(dtypes.F32, (stop - first, width), functools.partial(read, first, stop)))
            for first, stop in itertools.pairwise(itertools.accumulate(rows, initial=0))
        )

    def require_all_taken(self) -> None:
        left = [name for name in self._tensors if name not in self._taken and not _BUFFERS.fullmatch(name)]
        if left := left + [f"the adapter's {name}" for name in self._updates]:
            more = f" and {len(left) - 3} more" if left[3:] else ""
            raise self._error(f"config.json describes no use for the weights {', '.join(left[:3])}{more}")

    def _take(self, name: str, shape: tuple[int, ...]) -> StoredTensor:
        if (tensor := self._tensors.get(name)) is None:
            raise self._error(f"the weights lack '{name}'")
        if not tensor.is_float:
            raise self._error(f"'{name}' is stored as {tensor.kind}", "convert the model from before it was quantized")
        if tensor.shape != shape:
            raise self._error(f"'{name}' has the shape {list(tensor.shape)}, but config.json implies {list(shape)}")
        self._taken.add(name)
        return tensor

    def _error(self, message: str, hint: str | None = None) -> ConversionError:
        return ConversionError(message, hint=hint, file=str(self._folder))

    def _add_adapter(self, folder: Path) -> None:
        config = Settings(read_json(folder / "adapter_config.json"), folder / "adapter_config.json")
        config.choice("peft_type", {"LORA": None})
        if (start := config.get("init_lora_weights", True)) not in _PLAIN_STARTS:
            raise config.error(f"an adapter that started by '{start}' does not fit the unchanged base model")
        alpha, rank, is_stabilized = config.number("lora_alpha", 8), config.count("r", 8), config.flag("use_rslora")
        config.require_all_read(_HARMLESS_IN_ADAPTER, harmless_if_off=config.values)
        tensors = _read(folder / "adapter_model.safetensors")
        for name in [name.removesuffix(".lora_A.weight") for name in tensors if name.endswith(".lora_A.weight")]:
            down, up = tensors.pop(f"{name}.lora_A.weight"), tensors.pop(f"{name}.lora_B.weight", None)
            is_pair = up and up.is_float and down.is_float and len(down.shape) == 2
            if up is None or not is_pair or not up.shape[1:] == down.shape[:1] == (rank,):
                raise config.error(f"the adapter has no pair of matrices of rank {rank} for '{name}'")
            self._updates[f"{name}.weight"] = _Update(down, up, alpha / (math.sqrt(rank) if is_stabilized else rank))
        whole = {name.replace(".base_layer.", "."): tensor for name, tensor in tensors.items()}
        self._tensors |= whole  # Layers and biases that were trained in full.
        self.adapted = {*self._updates, *whole}


def _read(file: Path) -> dict[str, StoredTensor]:
    return {_PREFIXES.sub("", name): tensor for name, tensor in read_safetensors(file).items()}


def _shards(folder: Path) -> list[Path]:
    single, index = folder / "model.safetensors", folder / "model.safetensors.index.json"
    if single.exists():
        return [single]
    if not index.exists():
        hint = "a pickle is not read; load the model in transformers and call save_pretrained()"
        raise ConversionError("it has no model.safetensors", hint=hint, file=str(folder))
    names = sorted(set(map(str, Settings(read_json(index), index).mapping("weight_map").values())))
    if outside := [name for name in names if Path(name).name != name]:
        raise ConversionError(f"it names '{outside[0]}', which is not in the model's folder", file=str(index))
    return [folder / name for name in names]
