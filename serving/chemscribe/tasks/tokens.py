"""Words to T5 tokens, keeping track of which tokens belong to which word."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from chemscribe.tasks.words import Word
from chemscribe_export.errors import ModelError

# The model points at a word and need not read all of a very long one: it sees both ends.
_HEAD, _TAIL = 24, 8
_MAX_WORD_CHARACTERS = 400
_SPACE = "▁"
_SPELLINGS = {
    "−": "-", "‐": "-", "‒": "–", "×": "x", "μ": "u", "{": "[", "}": "]", "~": "ca.", "≈": "ca.",
    "∼": "ca.", "<": "lt", "≤": "lt", "≥": ">", "±": "+/-", "·": ".", "′": "'", "⁄": "/",
    "\xad": "", _SPACE: "_",
}  # fmt: skip


@dataclass
class Source:
    """Tokens for the encoder, and each word's core as a range of them (empty if it has none)."""

    tokens: list[int]
    cores: list[tuple[int, int]]


class WordTokenizer:
    """Tokenises word by word, so line wrapping and spacing cannot change what the model reads.

    Characters that T5 lacks are spelled out, and no text can become a special token.
    """

    def __init__(self, path: Path) -> None:
        self._tokenizer = Tokenizer.from_file(str(path))
        self.end = self.token_id("</s>")
        self._cached = lru_cache(maxsize=1 << 15)(self._tokenize)

    def token_id(self, token: str) -> int:
        if (found := self._tokenizer.token_to_id(token)) is None:
            raise ModelError(f"the tokenizer has no {token}, so it is not T5's")
        return found

    def count(self, word: Word) -> int:
        return sum(map(len, self._cached(word.lead, word.core, word.trail)))

    def encode(self, words: Sequence[Word]) -> Source:
        tokens: list[int] = []
        cores = []
        # The model has never read text in capitals, but manages with lower case.
        spelled_out = [word.core for word in words if len(word.core) > 2 and word.core.isalpha()]
        shouting = sum(map(str.isupper, spelled_out)) > max(1, 0.7 * len(spelled_out))
        for word in words:
            lead, core, trail = self._cached(
                word.lead, word.core.lower() if shouting else word.core, word.trail
            )
            tokens += [] if word.is_marker else lead
            cores.append((len(tokens), len(tokens) + len(core)))
            tokens += core + trail
        # A list's item is read as a sentence: no number before it, and a full stop after.
        if words and words[0].is_marker and not words[-1].trail:
            tokens += self._ids("", ".")
        return Source([*tokens, self.end], cores)

    def _tokenize(self, lead: str, core: str, trail: str) -> tuple[list[int], list[int], list[int]]:
        return self._ids(_SPACE, lead), self._ids(_SPACE, core), self._ids("", trail)

    def _ids(self, prefix: str, text: str) -> list[int]:
        if len(text) > _MAX_WORD_CHARACTERS:
            text = text[: _MAX_WORD_CHARACTERS // 2] + text[-_MAX_WORD_CHARACTERS // 2 :]
        # The ordinal indicator and the ring above are common stand-ins for the degree sign.
        text = unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°"))
        spelled = "".join(map(self._spell, text))
        ids = [t.id for t in self._tokenizer.model.tokenize(prefix + spelled)] if spelled else []
        return ids if len(ids) <= _HEAD + _TAIL else ids[:_HEAD] + ids[-_TAIL:]

    def _spell(self, character: str) -> str:
        if character in _SPELLINGS:
            return _SPELLINGS[character]
        for form in (character, unicodedata.normalize("NFD", character)[0]):
            if self._tokenizer.token_to_id(form) is not None:
                return form
        return unicodedata.name(character, "?").split()[-1].lower()
