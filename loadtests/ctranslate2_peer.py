"""Transcribe with CTranslate2, on the same checkpoint and the same windows."""

import json
from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np

from chemscribe.chemistry import notation
from chemscribe.engine.request import Output
from chemscribe.tasks.copying import copy_table
from chemscribe.tasks.tokens import Source, WordTokenizer
from chemscribe.tasks.transcribe.decode import read_marks
from chemscribe.tasks.transcribe.labels import build_grammar, label_tokens
from chemscribe.tasks.transcribe.result import to_steps
from chemscribe.tasks.transcribe.task import output_limit, windows_of
from chemscribe.tasks.words import Word, split_words
from chemscribe_kernels import constraint


@dataclass(frozen=True)
class Settings:
    """`replicas` batches run at once, each on `threads` threads."""

    replicas: int
    threads: int
    batch: int
    vocabulary_map: bool = True


def convert(model: Path, target: Path) -> None:
    """Also write the smallest vocabulary map that is complete: labels, and the source's tokens."""
    ctranslate2.converters.TransformersConverter(str(model / "huggingface")).convert(
        str(target), quantization="int8"
    )
    vocabulary = _vocabulary(target)
    labels = label_tokens(WordTokenizer(model / "tokenizer.json")).values()
    lines = ["\t" + " ".join(["</s>", *(vocabulary[token] for token in labels)])]
    lines += [f"{token}\t{token}" for token in vocabulary if token.strip() == token]
    (target / "vmap.txt").write_text("\n".join(lines), "utf-8")


def _vocabulary(folder: Path) -> list[str]:
    return list(json.loads((folder / "shared_vocabulary.json").read_bytes()))


Raw = list[tuple[list[Word], Source, list[int]]]


class Peer:
    def __init__(self, model: Path, converted: Path, settings: Settings, beams: int) -> None:
        self._settings, self._beams = settings, beams
        self._tokenizer = WordTokenizer(model / "tokenizer.json")
        self._pieces = _vocabulary(converted)
        self._translator = ctranslate2.Translator(
            str(converted),
            compute_type="int8",
            inter_threads=settings.replicas,
            intra_threads=settings.threads,
        )

    def generate(self, texts: list[str]) -> list[Raw]:
        """The timed part: text to tokens. CTranslate2 batches the windows by length."""
        windows = [windows_of(split_words(text), self._tokenizer) for text in texts]
        sources = [self._tokenizer.encode(window) for group in windows for window in group]
        results = self._translator.translate_batch(
            [[self._pieces[token] for token in source.tokens] for source in sources],
            max_batch_size=min(self._settings.batch, -(-len(sources) // self._settings.replicas)),
            beam_size=self._beams,
            use_vmap=self._settings.vocabulary_map,
            max_input_length=0,
            max_decoding_length=max(map(output_limit, sources)),
            min_decoding_length=0,
            return_end_token=True,
        )
        outputs = iter(
            zip(
                sources,
                ([self._tokenizer.token_id(p) for p in r.hypotheses[0]] for r in results),
                strict=True,
            )
        )
        return [[(window, *next(outputs)) for window in group] for group in windows]

    def notation(self, raw: Raw) -> str:
        """Not timed. Nothing constrained the tokens, so ill-formed ones are skipped."""
        labels = {token: label for label, token in label_tokens(self._tokenizer).items()}
        steps = []
        for window, source, tokens in raw:
            kept = [*self._well_formed(source, tokens), self._tokenizer.end]
            steps += to_steps(
                window, read_marks(Output(kept, [0.0] * len(kept), True), source, window, labels)
            )
        return notation.write(steps)

    def _well_formed(self, source: Source, tokens: list[int]) -> list[int]:
        """Keep each label, with as much of its value as is whole words of the source."""
        grammar, table = build_grammar(self._tokenizer), copy_table(source)
        labels = set(grammar[:, constraint.TOKEN].tolist())
        state = np.empty(constraint.STATE_SIZE, np.int64)
        constraint.start(grammar, state)
        options = np.empty(len(source.tokens) + len(grammar), np.int32)
        kept: list[int] = []
        good = 0, state.copy()
        for token in [*tokens, self._tokenizer.end]:
            if token in labels:
                del kept[good[0] :]
                state = good[1].copy()
            if (
                token != self._tokenizer.end
                and token in options[: constraint.allowed(grammar, table, state, options)]
            ):
                constraint.advance(grammar, table, state, token)
                kept.append(token)
                if labels & set(
                    options[: constraint.allowed(grammar, table, state, options)].tolist()
                ):
                    good = len(kept), state.copy()
        return kept
