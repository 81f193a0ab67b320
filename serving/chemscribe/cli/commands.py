"""The commands. Each imports what it needs, to keep start-up short."""

import gc
import sys
from argparse import Namespace
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from chemscribe.errors import ChemScribeError, InputError
from chemscribe.files import read_lines, read_text
from chemscribe.limits import check_text

if TYPE_CHECKING:
    from chemscribe.interface import Interface
    from chemscribe.local import ChemScribe


def _model_options(arguments: Namespace) -> dict[str, Any]:
    return {
        k: v
        for k in ("model", "device", "precision", "threads")
        if (v := getattr(arguments, k, None))
    }


def _local(arguments: Namespace) -> "ChemScribe":
    # Start-up makes many objects and no garbage. Collections then and at exit cost 0.3 s.
    gc.disable()
    try:
        from chemscribe.cli.progress import announce_compilation
        from chemscribe.local import ChemScribe

        announce_compilation()
        return ChemScribe(**_model_options(arguments))
    finally:
        gc.freeze()
        gc.enable()


def _interface(arguments: Namespace) -> "Interface":
    if not arguments.server:
        return _local(arguments)
    if options := _model_options(arguments):
        raise InputError(
            f"--{next(iter(options))} is the server's to set; leave it out with --server"
        )
    from chemscribe.client import Client

    return Client(
        arguments.server,
        token=arguments.token_file and read_text(arguments.token_file).strip(),
        tls=arguments.tls,
        tls_ca=arguments.tls_ca,
        tls_cert=arguments.tls_cert,
        tls_key=arguments.tls_key,
    )


def transcribe(arguments: Namespace) -> int:
    """Turn a procedure into operations."""
    from chemscribe.cli.progress import progress_bar
    from chemscribe.results import to_json

    if str(arguments.file) == "-" and sys.stdin.isatty():
        print("Type or paste the text, then press Ctrl-D.", file=sys.stderr)
    texts = read_lines(arguments.file) if arguments.lines else [read_text(arguments.file)]
    while len(texts) > 1 and not texts[-1].strip():
        texts.pop()
    if not arguments.lines or not texts:
        check_text("".join(texts))
    failed = False
    with _interface(arguments) as model, progress_bar(texts) as progress:
        for number, result in enumerate(
            model.transcribe_stream(texts, beams=arguments.beams, progress=progress), 1
        ):
            where = f"line {number}: " if arguments.lines else ""
            problems = [
                f"steps may be missing in characters {s.start}-{s.end}" for s in result.incomplete
            ]
            for problem in [result.error.message] if result.HasField("error") else problems:
                print(f"chemscribe: {where}{problem}", file=sys.stderr)
                failed = True
            if arguments.format != "table":
                print(
                    to_json(result) if arguments.format == "json" else result.notation, flush=True
                )
            elif not result.HasField("error"):
                from chemscribe.cli.tables import print_operations

                print_operations(result, f"Line {number}" if arguments.lines else None)
    return int(failed)


def score(arguments: Namespace) -> int:
    """Compare predicted instructions with gold ones."""
    from chemscribe.cli.tables import print_scores
    from chemscribe.results import to_json

    predicted, gold = read_lines(arguments.predicted), read_lines(arguments.gold)
    # A blank line is a procedure with no steps, unless it is only spare lines at a file's end.
    filled = [i for lines in (predicted, gold) for i, line in enumerate(lines, 1) if line.strip()]
    if len(predicted) != len(gold) or filled:
        predicted, gold = predicted[: max(filled, default=0)], gold[: max(filled, default=0)]
    if arguments.server:
        with _interface(arguments) as client:
            scores = client.score(predicted, gold)
    else:
        from chemscribe.tasks.score import score

        scores = score(predicted, gold)
    if arguments.format == "json":
        print(to_json(scores))
    else:
        print_scores(scores)
    return 0


def export(arguments: Namespace) -> int:
    """Write a model folder, with the merged Hugging Face checkpoint inside it."""
    from chemscribe_export.store import ADAPTERS, Origin

    Origin(arguments.adapter or ADAPTERS / "transcribe", arguments.base).export(
        arguments.output, with_checkpoint=True
    )
    print(
        f"Wrote {arguments.output}; the merged checkpoint is in {arguments.output / 'huggingface'}"
    )
    return 0


def train(arguments: Namespace) -> int:
    """Train an adapter."""
    import logging

    from chemscribe_training.recipe import Recipe

    try:
        from chemscribe_training.trainer import Trainer
    except ModuleNotFoundError as error:
        raise ChemScribeError(
            f"training needs {error.name}: install ChemScribe with its 'train' extra"
        ) from None
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("chemscribe_training").setLevel(logging.INFO)
    recipe = Recipe(**{field.name: getattr(arguments, field.name) for field in fields(Recipe)})
    Trainer(arguments.data, arguments.output, recipe, arguments.device, arguments.threads).run()
    print(f"Wrote {arguments.output / 'adapter'}; pass it to --model")
    return 0


def evaluate(arguments: Namespace) -> int:
    """Score the model on a split of the public data."""
    import json

    from chemscribe.cli.progress import progress_bar
    from chemscribe.cli.tables import print_scores
    from chemscribe.results import to_json
    from chemscribe_training.evaluation import Evaluation

    evaluation = Evaluation(arguments.data, arguments.split)
    with _interface(arguments) as model, progress_bar(evaluation.texts) as progress:
        scores, checks = evaluation.run(model, arguments.beams, progress)
    if arguments.format == "json":
        print(
            json.dumps(
                {k: v for k, v in json.loads(to_json(scores)).items() if k != "pairs"} | checks
            )
        )
    else:
        print_scores(scores, checks)
    return 0
