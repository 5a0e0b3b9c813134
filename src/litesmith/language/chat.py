"""Chat templates: rendering the source's as transformers does, and adapting it to LiteRT-LM."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import jinja2
import jinja2.sandbox

from litesmith.errors import ConversionError

Message: TypeAlias = Mapping[str, Any]

QUESTION = "Why do ships float?"
_USER, _ANSWER = {"role": "user", "content": QUESTION}, {"role": "assistant", "content": "They displace water."}
_SYSTEM, _AGAIN = {"role": "system", "content": "Be brief."}, {"role": "user", "content": ' And "ice"?\nÉh <b> '}
_CONVERSATIONS = ([_USER], [_SYSTEM, _USER], [_USER, _ANSWER, _AGAIN], [_SYSTEM, _USER, _ANSWER, _AGAIN])

_TRAINING_TAGS = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")

_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_CODE = re.compile(rf"\{{[{{%](?:{_STRING}|[^'\"])*?[}}%]\}}", re.DOTALL)
_MISSING_METHODS = re.compile(
    rf"{_STRING}|\.get\(\s*(?P<key>{_STRING})\s*(?:,(?P<default>(?:{_STRING}|[^()'\"])*))?\)"
    r"|\.(?P<case>upper|lower|title|capitalize)\(\)",
    re.DOTALL,
)

# The runtime gives each message's content as a list of parts, where templates expect a string.
_JOIN_PARTS = (
    "{%- set joined = namespace(messages=[], text='') -%}"
    "{%- for message in messages -%}"
    "{%- if message.content is defined and message.content is sequence and message.content is not string -%}"
    "{%- set joined.text = '' -%}"
    "{%- for part in message.content if part.text is defined -%}"
    "{%- set joined.text = joined.text ~ part.text -%}"
    "{%- endfor -%}"
    "{%- set joined.messages = joined.messages + [dict(message, content=joined.text)] -%}"
    "{%- else -%}"
    "{%- set joined.messages = joined.messages + [message] -%}"
    "{%- endif -%}"
    "{%- endfor -%}"
    "{%- set messages = joined.messages -%}"
)


class ChatTemplate(NamedTuple):
    source: str
    special_tokens: Mapping[str, str]
    """The text of `bos_token` and its like, which are variables of the template."""

    def render(self, messages: Sequence[Message], *, add_generation_prompt: bool = True) -> str:
        """The prompt. A template is no Python: it runs in Jinja's sandbox, and reaches only these variables."""
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(value, **{"ensure_ascii": False} | options)
        environment.globals |= {"raise_exception": _raise, "strftime_now": datetime.datetime.now().strftime}
        try:
            return environment.from_string(self._plain_source).render(
                messages=messages, add_generation_prompt=add_generation_prompt, tools=None, **self.special_tokens
            )
        except (jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
            raise ConversionError(f"the chat template fails: {error}") from error

    def examples(self) -> list[tuple[Sequence[Message], str]]:
        """Conversations with their prompts. Those that the template refuses, as some do a system turn, are left out."""
        found: list[tuple[Sequence[Message], str]] = []
        for messages in _CONVERSATIONS:
            try:
                found.append((messages, self.render(messages)))
            except ConversionError:
                if not found:
                    raise
        return found

    def for_runtime(self, start: str = "") -> str:
        """The template to store. It leaves out the leading `start`, which the runtime writes itself."""
        used = {name: text for name, text in self.special_tokens.items() if name in self.source}
        variables = "".join(
            f"{{%- set {name} = {json.dumps(text, ensure_ascii=False)} -%}}" for name, text in used.items()
        )
        # The empty strings keep the blocks around the source from trimming its white space.
        body = "{{ '' }}" + _without_missing_methods(self._plain_source).removesuffix("\n") + "{{ '' }}"
        if start:
            body = f"{{% set whole_prompt %}}{body}{{% endset %}}{{{{ whole_prompt[{len(start)}:] }}}}"
        return _JOIN_PARTS + variables + body

    @property
    def _plain_source(self) -> str:
        """The source, with the `generation` blocks that mark an answer for training as blocks that do nothing."""
        return _TRAINING_TAGS.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], self.source)


PLAIN_TEXT = ChatTemplate("{% for message in messages %}{{ message.content }}{% endfor %}", {})
"""For a model with no template, which continues the text that it is given."""


def _without_missing_methods(source: str) -> str:
    """Spells as filters the Python methods that the runtime's Jinja lacks. Text and strings stay as they are."""

    def as_filter(call: re.Match[str]) -> str:
        if call["key"]:
            # There a missing value `is none`, and `default(none)` would give an empty string.
            default = (call["default"] or "none").strip()
            return f"[{call['key']}]" + f"|default({default})" * (default.lower() != "none")
        return f"|{call['case']}" if call["case"] else call[0]

    return _CODE.sub(lambda code: _MISSING_METHODS.sub(as_filter, code[0]), source)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
