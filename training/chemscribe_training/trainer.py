"""Train the transcription adapter. A run that is stopped resumes from its folder."""

import logging
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numba
import torch
from peft import PeftModel
from torch import Tensor

from chemscribe.errors import InputError
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.labels import label_tokens
from chemscribe.tasks.words import split_words
from chemscribe_export.base import fetch_base, revision_of
from chemscribe_training import lora
from chemscribe_training.adam import RelativeAdam
from chemscribe_training.examples import Example, TranscribeExamples
from chemscribe_training.frozen import freeze_in_int8
from chemscribe_training.packed import PackedLoss
from chemscribe_training.recipe import Recipe

log = logging.getLogger(__name__)

_WARM_UP_STEPS = 30
_SAVE_EVERY = 50
_DEV_EVERY, _DEV_PARAGRAPHS = 200, 24
# Only the length of a run may change when it resumes.
_MAY_CHANGE = {"epochs"}


class Trainer:
    """On a CPU each batch is shared between single-threaded workers. Unlike OpenMP's threads,
    they do not stall one another when other work takes a core."""

    def __init__(
        self, data: Path, output: Path, recipe: Recipe, device: str, threads: int | None
    ) -> None:
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda needs a CUDA build of torch and a GPU")
        torch.manual_seed(recipe.seed)
        torch.set_flush_denormal(True)
        torch.set_num_threads(1)
        self._recipe, self._output = recipe, output
        self._workers = (
            (threads or numba.config.NUMBA_DEFAULT_NUM_THREADS) if device == "cpu" else 1
        )
        self._pool = ThreadPoolExecutor(
            self._workers, initializer=torch.set_flush_denormal, initargs=(True,)
        )
        base = fetch_base(recipe.base)
        self._revision = revision_of(base)
        tokenizer = WordTokenizer(base / "tokenizer.json")
        self._examples = TranscribeExamples(data, tokenizer)
        self._model = _adapt(base, recipe.rank, tokenizer).to(device)
        self._loss = PackedLoss(self._model).to(device)
        tagger = {p: torch.ones((), device=device) for p in self._loss.tagger.parameters()}
        self._optimizer = RelativeAdam(lora.step_sizes(self._model) | tagger)
        if device == "cpu":
            freeze_in_int8(self._model)
        self._step = self._epoch = self._position = 0
        if (output / "state.pt").exists():
            self._restore(torch.load(output / "state.pt", map_location=device))

    def run(self) -> None:
        recipe = self._recipe
        dev = [self._examples.encode(window) for window in self._examples.dev(_DEV_PARAGRAPHS)]
        recent, started = [], time.monotonic()
        while self._epoch < recipe.epochs:
            windows = self._examples.epoch(recipe.seed * 1000 + self._epoch)
            while self._position < len(windows):
                done = self._epoch + self._position / len(windows)
                if done >= recipe.epochs:
                    break
                batch = windows[self._position : self._position + recipe.batch]
                self._step += 1
                self._position += len(batch)
                schedule = min(self._step / _WARM_UP_STEPS, 1 - done / recipe.epochs)
                examples = [self._examples.encode(window) for window in batch]
                recent.append(self._learn(examples, recipe.learning_rate * schedule))
                if self._step % _SAVE_EVERY == 0:
                    self._save()
                    losses = torch.stack(recent).mean(0).tolist()
                    log.info(
                        "step %d, epoch %.2f, %.1f s a step; "
                        "loss %.3f constrained, %.3f free, %.3f tags",
                        self._step, done, (time.monotonic() - started) / len(recent), *losses,
                    )  # fmt: skip
                    recent, started = [], time.monotonic()
                if self._step % _DEV_EVERY == 0:
                    log.info("dev loss %.4f", self._dev_loss(dev))
            else:
                self._epoch, self._position = self._epoch + 1, 0
                continue
            break
        self._save()

    def _shares(self, examples: list[Example]) -> list[list[Example]]:
        shares: list[list[Example]] = [[] for _ in range(min(self._workers, len(examples)))]
        for example in sorted(examples, key=_cost, reverse=True):
            min(shares, key=lambda share: sum(map(_cost, share))).append(example)
        return shares

    def _learn(self, examples: list[Example], rate: float) -> Tensor:
        parameters = self._optimizer.parameters

        def differentiate(share: list[Example]) -> tuple[Tensor, tuple[Tensor, ...]]:
            losses = self._loss(share)
            return losses.detach(), torch.autograd.grad(losses.sum(), parameters)

        losses, parts = zip(*self._pool.map(differentiate, self._shares(examples)), strict=True)
        update = partial(self._optimizer.update, rate=rate, step=self._step)
        list(self._pool.map(update, range(len(parameters)), zip(*parts, strict=True)))
        return torch.stack(losses).sum(0) / sum(len(example.target) for example in examples)

    def _dev_loss(self, dev: list[Example]) -> float:
        size = self._recipe.batch
        chunks = [dev[start : start + size] for start in range(0, len(dev), size)]
        total = sum(self._pool.map(torch.no_grad()(lambda c: float(self._loss(c)[0])), chunks))
        return float(total / sum(len(example.target) for example in dev))

    def _save(self) -> None:
        lora.save(self._model, self._output / "adapter", self._recipe.base, self._revision)
        state = {
            "recipe": asdict(self._recipe),
            "progress": (self._step, self._epoch, self._position),
            "weights": self._optimizer.parameters,
            "optimizer": self._optimizer.state,
        }
        torch.save(state, self._output / "state.tmp")
        (self._output / "state.tmp").replace(self._output / "state.pt")

    def _restore(self, state: dict[str, Any]) -> None:
        for key, value in asdict(self._recipe).items():
            if key not in _MAY_CHANGE and state["recipe"][key] != value:
                raise InputError(
                    f"{self._output} holds a run with {key} {state['recipe'][key]}, not {value}; "
                    "give the same settings to resume it, or another output folder"
                )
        self._step, self._epoch, self._position = state["progress"]
        self._optimizer.state = state["optimizer"]
        for parameter, saved in zip(self._optimizer.parameters, state["weights"], strict=True):
            parameter.data.copy_(saved)
        log.info("resuming after step %d", self._step)


def _cost(example: Example) -> int:
    return len(example.source) + len(example.target)


def _adapt(base: Path, rank: int, tokenizer: WordTokenizer) -> PeftModel:
    def spelling(key: str) -> list[int]:
        words = re.sub(r"\W+", " ", {"N/A": "action", "settemp": "heat"}.get(key, key))
        return tokenizer.encode(split_words(words)).tokens[:-1]

    labels = {token: spelling(label.key) for label, token in label_tokens(tokenizer).items()}
    return lora.attach(lora.load_untied(base), rank, labels)
