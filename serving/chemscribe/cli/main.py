"""Parse the command line, and report failures in one line."""

import argparse
import io
import os
import sys
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

from chemscribe.cli import commands, serving
from chemscribe.cli.arguments import between
from chemscribe.engine.options import PRECISIONS
from chemscribe.errors import ChemScribeError
from chemscribe.limits import DEFAULT_BEAMS, MAX_BEAMS
from chemscribe_export.errors import ModelError
from chemscribe_training.recipe import Recipe


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "chemscribe", description="Turn synthesis procedures into instructions."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(metavar="COMMAND")

    def command(
        run: Callable[[argparse.Namespace], int], *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(
            run.__name__, parents=parents, help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run)
        return sub

    model, server, beams, report, data = (argparse.ArgumentParser(add_help=False) for _ in range(5))
    model.add_argument(
        "--model",
        type=Path,
        metavar="DIR",
        help="an exported model or a trained adapter (default: the bundled one)",
    )
    model.add_argument("--device", choices=PRECISIONS, help="default: cpu")
    model.add_argument(
        "--precision",
        choices=sorted({*chain(*PRECISIONS.values())}),
        help="default: int8 on a CPU, fp32 on a GPU",
    )
    model.add_argument("--threads", type=between(1, 1024), metavar="N", help="default: one a core")
    server.add_argument("--server", metavar="HOST:PORT", help="send the work to a gateway")
    for flag, meaning in (
        ("--token-file", "a file that holds its bearer token"),
        ("--tls-ca", "use TLS, and trust this authority"),
        ("--tls-cert", "the client's certificate, for mutual TLS"),
        ("--tls-key", "its private key"),
    ):
        server.add_argument(flag, type=Path, metavar="FILE", help=f"with --server: {meaning}")
    server.add_argument(
        "--tls",
        action="store_true",
        help="with --server: use TLS, and trust the public authorities",
    )
    beams.add_argument(
        "--beams",
        type=between(1, MAX_BEAMS),
        metavar="N",
        help=f"the width of the search; 1 is greedy (default: {DEFAULT_BEAMS})",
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

    add = command(commands.transcribe, beams, server, model).add_argument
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

    add = command(commands.score, report, server).add_argument
    add(
        "predicted", type=Path, metavar="PREDICTED", help="ChemTrans notation, one procedure a line"
    )
    add("gold", type=Path, metavar="GOLD", help="the same, line for line")

    gateway = command(serving.serve, model)
    serving.add_shared_settings(gateway, port=50051)
    serving.add_gateway_settings(gateway)
    serving.add_shared_settings(command(serving.triton, model), port=8001)

    add = command(commands.export).add_argument
    add("output", type=Path, metavar="DIR", help="a new or empty folder")
    add("--adapter", type=Path, metavar="DIR", help="default: the bundled one")
    add("--base", metavar="NAME|DIR", help="default: the checkpoint that the adapter names")

    add = command(commands.train, data).add_argument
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
        type=between(0.001, 1000, float),
        default=Recipe.epochs,
        help="default: %(default)s",
    )
    add("--rank", type=between(1, 1024), default=Recipe.rank, help="default: %(default)s")
    add(
        "--learning-rate",
        type=between(0, 1, float),
        default=Recipe.learning_rate,
        help="default: %(default)s",
    )
    add(
        "--batch",
        type=between(1, 4096),
        default=Recipe.batch,
        help="windows a step (default: %(default)s)",
    )
    add("--seed", type=int, default=Recipe.seed, help="default: %(default)s")
    add("--device", choices=("cpu", "cuda"), default="cpu")
    add("--threads", type=between(1, 1024), metavar="N", help="default: one a core")

    add = command(commands.evaluate, data, report, beams, server, model).add_argument
    add("--split", choices=("dev", "test"), default="dev", help="default: dev")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Exit codes: 0, 1 if any input or the command failed, and 2 for a wrong command line."""
    parser = build_parser()
    words = list(sys.argv[1:] if argv is None else argv)
    arguments = parser.parse_args(words)
    if arguments.version:
        from importlib.metadata import version

        print(version("chemscribe"))
        return 0
    if "run" not in arguments:
        parser.error("name a command")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        if arguments.run in (serving.serve, serving.triton):
            flags = serving.flags_from_environment(arguments)
            arguments = parser.parse_args([words[0], *flags, *words[1:]])
        return int(arguments.run(arguments))
    except BrokenPipeError:
        # The reader left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"chemscribe: {where}{error.strerror or error}", file=sys.stderr)
    except (ChemScribeError, ModelError) as error:
        print(f"chemscribe: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 1
