"""A model folder's tokenizer, with its start and stop tokens and its chat template."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import tokenizers

from litesmith.errors import ConversionError
from litesmith.language.chat import QUESTION, ChatTemplate
from litesmith.language.settings import Settings, read_json, read_text

_SPECIAL_TOKENS = ("bos_token", "eos_token", "unk_token", "pad_token", "sep_token", "cls_token", "mask_token")


class Tokenizer:
    def __init__(self, folder: Path, vocabulary_size: int) -> None:
        path = folder / "tokenizer.json"
        if not path.exists():
            hint = "load the tokenizer in transformers, and call save_pretrained() on this folder"
            raise ConversionError("it has no tokenizer.json", hint=hint, file=str(folder))
        self._file, self._vocabulary_size = path, vocabulary_size
        self._description = read_json(path) | {"truncation": None, "padding": None}
        try:
            self._tokenizer = tokenizers.Tokenizer.from_str(json.dumps(self._description))
        except Exception as error:  # The library raises no narrower kind.
            raise ConversionError(f"it is no tokenizer: {error}", file=str(path)) from error
        config = _optional(folder / "special_tokens_map.json") | _optional(folder / "tokenizer_config.json")
        special = {name: _content(config[name]) for name in _SPECIAL_TOKENS if config.get(name)}
        source = _template_source(folder, config)
        self.template = None if source is None else ChatTemplate(source, special)
        self.generation = Settings(_optional(folder / "generation_config.json"), folder / "generation_config.json")
        self.start = self._start_token()
        """What the runtime writes before every prompt, if anything."""

        self.stops = self._stop_tokens(read_json(folder / "config.json"), special.get("eos_token"))

    def encode(self, text: str) -> list[int]:
        """The text's tokens, with none added."""
        ids: list[int] = self._tokenizer.encode(text, add_special_tokens=False).ids
        if max(ids, default=0) >= self._vocabulary_size:
            message = f"it gives the token {max(ids)}, but the model has only {self._vocabulary_size}"
            raise ConversionError(message, file=str(self._file))
        return ids

    def decode(self, ids: list[int]) -> str:
        return str(self._tokenizer.decode(ids))

    @property
    def size(self) -> int:
        return min(int(self._tokenizer.get_vocab_size()), self._vocabulary_size)

    @property
    def start_ids(self) -> list[int]:
        return [] if self.start is None else [self.start]

    @property
    def start_text(self) -> str:
        return "" if self.start is None else str(self._tokenizer.id_to_token(self.start))

    def for_runtime(self) -> str:
        """The tokenizer.json to store.

        The runtime decodes one token at a time, so a decoder that strips a text's first space would join all words.
        """
        stored = self._description | {"decoder": _keeping_spaces(self._description.get("decoder"))}
        return json.dumps(stored, ensure_ascii=False, separators=(",", ":"))

    def _start_token(self) -> int | None:
        """The token that the tokenizer puts before a text, unless the model's chats begin without it."""
        encoding = self._tokenizer.encode(QUESTION)
        if not encoding.ids or not encoding.special_tokens_mask[0]:
            return None
        start = int(encoding.ids[0])
        prompts = [prompt for _, prompt in self.template.examples()] if self.template else []
        text = str(self._tokenizer.id_to_token(start))
        return start if all(prompt.startswith(text) for prompt in prompts) else None

    def _stop_tokens(self, config: dict[str, Any], end: str | None) -> list[int]:
        """Those that the configuration names, and the special token with which the template ends an answer."""
        named = self.generation.get("eos_token_id", config.get("eos_token_id"))
        stops = [*(named if isinstance(named, list) else [named]), self._tokenizer.token_to_id(end) if end else None]
        if self.template is not None:
            chat = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": QUESTION}]
            after = self.template.render(chat, add_generation_prompt=False).rpartition(QUESTION)[2]
            added = self._tokenizer.get_added_tokens_decoder()
            stops += [token for token in self.encode(after.strip())[:1] if token in added and added[token].special]
        return list(dict.fromkeys(stop for stop in stops if isinstance(stop, int)))


def _optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def _content(token: Any) -> str:
    return str(token.get("content") if isinstance(token, dict) else token)


def _template_source(folder: Path, config: dict[str, Any]) -> str | None:
    if (folder / "chat_template.jinja").exists():
        return read_text(folder / "chat_template.jinja")
    source = config.get("chat_template")
    if isinstance(source, list):
        named = {each.get("name"): each.get("template") for each in source if isinstance(each, dict)}
        source = named.get("default", source)
    if not isinstance(source, (str, type(None))):
        raise ConversionError("it has no default chat template", file=str(folder / "tokenizer_config.json"))
    return source


def _keeping_spaces(decoder: dict[str, Any] | None) -> dict[str, Any] | None:
    if decoder and decoder["type"] == "Sequence":
        return decoder | {
            "decoders": [_keeping_spaces(each) for each in decoder["decoders"] if each["type"] != "Strip"]
        }
    if decoder and decoder["type"] == "Metaspace":
        return {"type": "Replace", "pattern": {"String": decoder["replacement"]}, "content": " "}
    return decoder
