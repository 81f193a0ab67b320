"""Parse the command line, and report failures in one line."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from chemscribe.cli import commands
from chemscribe.errors import ChemScribeError
from chemscribe.limits import MAX_BEAMS
from chemscribe_export.errors import ModelError
from chemscribe_training.recipe import Recipe


def _between(low: float, high: float, kind: type = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        value: float = kind(text)
        if not low <= value <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return value

    return number


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "chemscribe", description="Turn synthesis procedures into instructions."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], int], *parents: argparse.ArgumentParser
    ) -> Callable[..., object]:
        sub = subparsers.add_parser(
            run.__name__, parents=parents, help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run)
        return sub.add_argument

    model, server, beams, report, data = (argparse.ArgumentParser(add_help=False) for _ in range(5))
    model.add_argument(
        "--model",
        type=Path,
        metavar="DIR",
        help="an exported model or a trained adapter (default: the bundled one)",
    )
    model.add_argument("--precision", choices=("int8", "int8-onnx", "fp32"), help="default: int8")
    model.add_argument("--threads", type=_between(1, 1024), metavar="N", help="default: one a core")
    server.add_argument("--server", metavar="HOST:PORT", help="send the work to a gateway")
    beams.add_argument(
        "--beams",
        type=_between(1, MAX_BEAMS),
        metavar="N",
        help="the width of the search; 1 is greedy",
    )
    report.add_argument("--format", type=str.lower, choices=("table", "json"), default="table")
    data.add_argument("task", choices=("transcribe",))
    data.add_argument(
        "--data",
        type=Path,
        required=True,
        metavar="DIR",
        help="the ChemTrans files, or a folder with them in chemtrans/",
    )

    add = command(commands.transcribe, beams, server, model)
    add(
        "file",
        nargs="?",
        type=Path,
        default=Path("-"),
        metavar="FILE",
        help="UTF-8 text (default: -, standard input)",
    )
    add("--lines", action="store_true", help="each line is a procedure")
    add("--format", type=str.lower, choices=("table", "json", "chemtrans"), default="table")

    add = command(commands.score, report, server)
    add(
        "predicted", type=Path, metavar="PREDICTED", help="ChemTrans notation, one procedure a line"
    )
    add("gold", type=Path, metavar="GOLD", help="the same, line for line")

    add = command(commands.serve, model)
    add(
        "--port",
        type=_between(0, 65535),
        default=50051,
        metavar="N",
        help="default: 50051; 0 takes a free one",
    )

    add = command(commands.export)
    add("output", type=Path, metavar="DIR", help="a new or empty folder")
    add("--adapter", type=Path, metavar="DIR", help="default: the bundled one")
    add("--base", metavar="NAME|DIR", help="default: the checkpoint that the adapter names")

    add = command(commands.train, data)
    add(
        "--output",
        type=Path,
        default=Path("runs/transcribe"),
        metavar="DIR",
        help="a run there resumes (default: %(default)s)",
    )
    add("--base", default=Recipe.base, metavar="NAME|DIR", help="default: %(default)s")
    add(
        "--epochs",
        type=_between(0.001, 1000, float),
        default=Recipe.epochs,
        help="default: %(default)s",
    )
    add("--rank", type=_between(1, 1024), default=Recipe.rank, help="default: %(default)s")
    add(
        "--learning-rate",
        type=_between(0, 1, float),
        default=Recipe.learning_rate,
        help="default: %(default)s",
    )
    add(
        "--batch",
        type=_between(1, 4096),
        default=Recipe.batch,
        help="windows a step (default: %(default)s)",
    )
    add("--seed", type=int, default=Recipe.seed, help="default: %(default)s")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", type=_between(1, 1024), metavar="N", help="default: one a core")

    add = command(commands.evaluate, data, report, beams, server, model)
    add("--split", choices=("dev", "test"), default="dev", help="default: dev")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0, 1 if any input or the command failed, and 2 for a wrong command line."""
    parser = build_parser()
    arguments = parser.parse_args(argv)
    if arguments.version:
        from importlib.metadata import version

        print(version("chemscribe"))
        return 0
    if "run" not in arguments:
        parser.error("name a command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        return int(arguments.run(arguments))
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ChemScribeError, ModelError, OSError) as error:
        print(f"chemscribe: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
