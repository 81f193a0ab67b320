from random import Random

import numpy as np
import pytest

from chemscribe.engine.request import Output
from chemscribe.tasks.copying import copy_table
from chemscribe.tasks.tokens import WordTokenizer
from chemscribe.tasks.transcribe.decode import read_marks
from chemscribe.tasks.transcribe.labels import NAME, Kind, build_grammar, label_tokens, split_marks
from chemscribe.tasks.words import split_words
from chemscribe_kernels import constraint

WORDS = [
    "water",
    "water,",
    "(water)",
    "tetrahydrofuran",
    "tetrahydropyran.",
    "5",
    "5.5",
    "g.",
    ")",
    "α-pinene",
]


@pytest.mark.parametrize("seed", range(5))
def test_random_walks_offer_exactly_the_runs_of_whole_words(base, seed):
    random, tokenizer = Random(seed), WordTokenizer(base / "tokenizer.json")
    grammar = build_grammar(tokenizer)
    labels = {token: label for label, token in label_tokens(tokenizer).items()}
    for _ in range(20):
        words = split_words(" ".join(["ice", *random.choices(WORDS, k=random.randrange(9))]))
        source = tokenizer.encode(words)
        cores = [core for core in source.cores if core[0] < core[1]]
        runs = [source.tokens[a[0] : b[1]] for i, a in enumerate(cores) for b in cores[i:]]
        table, state, out = copy_table(source), np.empty(3, np.int64), np.empty(200, np.int32)
        constraint.start(grammar, state)
        tokens, value = [], None
        while tokenizer.end not in tokens and len(tokens) < 60:
            offered = out[: constraint.allowed(grammar, table, state, out)].tolist()
            copies = {token for token in offered if token not in labels and token != tokenizer.end}
            assert len(set(offered)) == len(offered) > 0
            longer = [] if value is None else [r for r in runs if r[: len(value)] == value != r]
            assert copies == {run[len(value)] for run in longer}
            assert (len(offered) > len(copies)) == (value is None or value in runs)
            tokens.append(token := random.choice(offered))
            constraint.advance(grammar, table, state, token)
            value = (
                [*value, token]
                if token in copies
                else []
                if token in labels and labels[token].takes_value
                else None
            )

        output = Output(tokens, [0.0] * len(tokens), tokens[-1] == tokenizer.end)
        for _, groups in split_marks(read_marks(output, source, words, labels)):
            own = [group[0].label for group in groups if group[0].label != NAME]
            assert groups and len(set(own)) == len(own)
            for group in groups:
                assert len({mark.label for mark in group}) == len(group)
                assert sum(mark.label.kind is Kind.REAGENT_TYPE for mark in group) <= 1
                assert all(mark.first < mark.end for mark in group if mark.label.takes_value)
