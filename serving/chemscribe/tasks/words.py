"""Words and sentences with their offsets. A value is always a run of whole words."""

import re
from functools import lru_cache
from typing import NamedTuple

# Besides spaces, a word ends where a quantity is typed against it: "NaH(2.0 g,50 mmol)",
# "140°/5 mm". Zero-width spaces and byte-order marks count as spaces.
_CHUNK = re.compile(r"[^\s\u200b\ufeff\x00-\x1f]+")
_UNIT = r"(?:[mμµuk]?(?:g|[lL]|mol)|eq|equiv)"
_JOINT = re.compile(
    rf"(?<=[^\s(\[])(?=\(\d[\d.]*\s?{_UNIT}\b)"
    rf"|(?<=[glL],)(?=\d[\d.]*\s?{_UNIT}\b)"
    r"|(?<=°/)(?=\d)|(?<=°C/)(?=\d)"
)
_CLOSERS, _OPENERS = {"(": ")", "[": "]"}, {")": "(", "]": "["}
_MAX_TRIM = 8
_NEVER_ENDS = re.compile(
    r"ca|approx|e\.g|i\.e|vs|cf|no|fig|ref|conc|concd|sat|satd|aq|anhyd|abs|[mb]\.p"
)
_MAY_END = re.compile(r"[mk]?g|m?l|cc|[mc]m|hrs?|h|min|sec|m?mol|eq|equiv|wt|vol|gr|sp|lb|in|°?c")
_PLAIN_WORD = re.compile(r"[A-Z][a-z]*")


class Word(NamedTuple):
    """`lead + core + trail` is the word as typed; `core` is `text[start:end]`."""

    lead: str
    core: str
    trail: str
    start: int
    end: int


def split_words(text: str) -> list[Word]:
    words = []
    joints = [joint.start() for joint in _JOINT.finditer(text)][::-1]
    for chunk in _CHUNK.finditer(text):
        start, chunk_end = chunk.span()
        while start < chunk_end:
            while joints and joints[-1] <= start:
                joints.pop()
            end = min(joints[-1], chunk_end) if joints else chunk_end
            lead, core, trail = _peel(text[start:end])
            words.append(Word(lead, core, trail, start + len(lead), end - len(trail)))
            start = end
    return words


@lru_cache(maxsize=1 << 15)
def _peel(word: str) -> tuple[str, str, str]:
    """Split off punctuation, keeping the brackets of names such as "(S)-proline" and "Pd(OAc)"."""
    start, end = 0, len(word)
    for _ in range(_MAX_TRIM):
        core = word[start:end]
        if not core:
            break
        if core[-1] in '.,;:!?"”/' or _unpaired(core, core[-1], _OPENERS):
            end -= 1
        elif core[0] in '"“•' or _unpaired(core, core[0], _CLOSERS):
            start += 1
        elif core[0] == "(" and core.find(")") == len(core) - 1:
            start, end = start + 1, end - 1
        else:
            break
    return word[:start], word[start:end], word[end:]


def _unpaired(core: str, bracket: str, partners: dict[str, str]) -> bool:
    return bracket in partners and core.count(bracket) > core.count(partners[bracket])


def ends_sentence(word: Word, following: Word) -> bool:
    if not word.trail.rstrip(')]"”').endswith((".", "!", "?")):
        return False
    core = word.core.lower()
    if word.trail[0] == ".":
        if _NEVER_ENDS.fullmatch(core):
            return False
        if _MAY_END.fullmatch(core):
            # "5 g. The solid" ends a sentence; "5 g. NaOH" and "5 g. (0.1 mole)" do not.
            return not following.lead and bool(_PLAIN_WORD.fullmatch(following.core))
    return not following.core[:1].islower() or "-" in following.core[:5]


def sentence_starts(words: list[Word]) -> list[int]:
    """The index of each sentence's first word."""
    return [i for i in range(len(words)) if i == 0 or ends_sentence(words[i - 1], words[i])]
