"""The child process that holds LiteRT-LM."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from litesmith.formats.child_server import serve


class ChatSession:
    def __init__(self) -> None:
        import litert_lm

        self._litert_lm = litert_lm
        self._engine: Any = None
        self._pieces: Iterator[str] = iter(())

    def load(self, path: str, cache_folder: str) -> None:
        self._engine = self._litert_lm.Engine(path, cache_dir=cache_folder)

    def tokenize(self, text: str) -> list[int]:
        return list(self._engine.tokenize(text))

    def render(self, messages: list[dict[str, str]]) -> str:
        """The prompt for a conversation, whose messages are given as an app gives them."""
        parted = [each | {"content": [{"type": "text", "text": each["content"]}]} for each in messages]
        with self._engine.create_conversation(messages=parted[:-1]) as chat:
            return str(chat.render_message_to_string(parted[-1]))

    def ask(self, prompt: str, most_tokens: int | None) -> None:
        """Starts a greedy answer, which `next_piece` gives."""

        def pieces() -> Iterator[str]:
            greedy = self._litert_lm.SamplerConfig(top_k=1)
            with self._engine.create_conversation(sampler_config=greedy, max_output_tokens=most_tokens) as chat:
                for chunk in chat.send_message_async(prompt):
                    yield "".join(part.get("text", "") for part in chunk.get("content", ()))

        self._pieces = pieces()

    def next_piece(self) -> str | None:
        return next(self._pieces, None)


if __name__ == "__main__":
    serve(ChatSession)
