"""Words and sentences with their offsets. A value is always a run of whole words."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

# Zero-width spaces and byte-order marks count as spaces.
_CHUNK = re.compile(r"[^\s\u200b\ufeff\x00-\x1f]+")
_FULL_WIDTH = str.maketrans("（），。；：、", "(),.;:,")
_QUANTITY = r"\d[\d.]*\s?(?:[mμµuk]?(?:g|[lL]|mol)|eq|equiv)\b"
# Where a word ends although no space was typed.
_JOINT = re.compile(
    rf"(?<=[^\s(\[])(?=[(（]{_QUANTITY})"  # NaH|(2.0 g
    rf"|(?<=[glL],)(?={_QUANTITY})"  # 2.0 g,|50 mmol
    r"|(?<=[ \dm][glL]\))(?=[a-z])|(?<=mol\))(?=[a-z])"  # 10 mL)|was
    r"|(?<=[a-z],)(?=(?:and|then|the)\b)"
    r"|(?<=°/)(?=\d)|(?<=°C/)(?=\d)"  # 140°/|5 mm
    r"|(?<=\bto|\bat)(?=[−–-]\d+\s?[°℃])"  # to|−78 °C
    r"|(?<=[\dlL])(?=[×x]\d)|(?<=[\dlL][×x])(?=\d)"  # 3|×|20 mL
    r"|(?<=[，。；：、])|(?<=）)(?=[a-z]{2,}\s)|(?=（[\d.]+[%％])"
)
# A minus sign that a space parts from its temperature, as in "to – 20 °C", but not "0 – 20 °C".
_LOOSE_MINUS = re.compile(
    r"(?:\b(?:to|at|of|ca|about|approx\w*|around|above|below|between|and|from|than)\b\.?\s+|[(,~<]\s*)"
    r"[−–-](\s{1,3})(?=\d[\d.]*\s?(?:[°º˚℃]|deg|C\b|to\b|and\b))",
    re.IGNORECASE,
)
_LIST_MARKER = re.compile(r"^[ \t]*(?:\(?(\d{1,3})[.)]|[•*–-])(?=[ \t]+\S)", re.MULTILINE)
_CITATION = re.compile(r"[.,](?:\[\d[\d,–-]*\]|[¹²³⁰⁴-⁹]+)$|(?<=[a-z]{4})[.,]\d{1,2}$")
_CLOSERS, _OPENERS = {"(": ")", "[": "]"}, {")": "(", "]": "["}
_MAX_TRIM = 8
_NEVER_ENDS = re.compile(
    r"ca|approx|e\.g|i\.e|vs|cf|no|fig|ref|conc|concd|sat|satd|aq|anhyd|abs|[mb]\.p"
)
_MAY_END = re.compile(r"[mk]?g|m?l|cc|[mc]m|hrs?|h|min|sec|m?mol|eq|equiv|wt|vol|gr|sp|lb|in|°?c")
_PLAIN_WORD = re.compile(r"[A-Z][a-z]*")


class Word(NamedTuple):
    """`lead + core + trail` is the word, in ASCII punctuation; `core` is at `[start, end)`."""

    lead: str
    core: str
    trail: str
    start: int
    end: int
    # The number or bullet of a list's item. It is all `lead`, so no value can be it.
    is_marker: bool = False


def split_words(text: str) -> list[Word]:
    joints = [joint.start() for joint in _JOINT.finditer(text)][::-1]
    # Offsets hold throughout: each character is replaced by one. The tokenizer skips soft hyphens.
    plain = _LOOSE_MINUS.sub(
        lambda found: found[0].removesuffix(found[1]) + "\xad" * len(found[1]),
        text.translate(_FULL_WIDTH),
    )
    markers = _list_markers(plain)
    words = []
    for chunk in _CHUNK.finditer(plain):
        start, chunk_end = chunk.span()
        if chunk_end in markers:
            words.append(Word(chunk[0], "", "", chunk_end, chunk_end, is_marker=True))
            continue
        while start < chunk_end:
            while joints and joints[-1] <= start:
                joints.pop()
            end = min(joints[-1], chunk_end) if joints else chunk_end
            lead, core, trail = _peel(plain[start:end])
            words.append(Word(lead, core, trail, start + len(lead), end - len(trail)))
            start = end
    return words


def _list_markers(text: str) -> set[int]:
    """Where each ends. Wrapped prose can start a line with "3." or "-" too, so a marker needs a
    neighbour: the number before or after it, or the same bullet."""
    markers = set()
    for a, b in pairwise(_LIST_MARKER.finditer(text)):
        if int(b[1]) == int(a[1]) + 1 if a[1] and b[1] else a[0].strip() == b[0].strip():
            markers |= {a.end(), b.end()}
    return markers


@lru_cache(maxsize=1 << 15)
def _peel(word: str) -> tuple[str, str, str]:
    """Split off punctuation, keeping the brackets of names such as "(S)-proline" and "Pd(OAc)"."""
    citation = _CITATION.search(word[-40:])
    start, end = 0, len(word) - (len(citation[0]) if citation else 0)
    for _ in range(_MAX_TRIM):
        core = word[start:end]
        if not core:
            break
        if core.endswith("**"):
            end -= 2
        elif core.startswith("**"):
            start += 2
        elif core[-1] in '.,;:!?"”/' or _unpaired(core, core[-1], _OPENERS):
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
    if word.is_marker or following.is_marker:
        return following.is_marker
    if (
        not _CITATION.sub(lambda found: found[0][0], word.trail)
        .rstrip(')]"”*')
        .endswith((".", "!", "?"))
    ):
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
