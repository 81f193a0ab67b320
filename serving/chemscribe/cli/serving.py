"""The commands that run until they are stopped, and their settings."""

import argparse
import os
import re
from dataclasses import fields
from ipaddress import ip_address
from pathlib import Path
from typing import Any, TypeVar

from chemscribe.cli.arguments import between
from chemscribe.engine.options import Options
from chemscribe.errors import InputError
from chemscribe.gateway.settings import Settings
from chemscribe.network import is_loopback

_PREFIX = "CHEMSCRIBE_"
# Read elsewhere: the model cache, and the tests' data folder.
_OTHER_VARIABLES = ("CHEMSCRIBE_CACHE", "CHEMSCRIBE_DATA")
_SWITCH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}

Filled = TypeVar("Filled", Options, Settings)


def host(text: str) -> str:
    return str(ip_address("127.0.0.1" if text == "localhost" else text))


def replicas(text: str) -> tuple[str, ...]:
    addresses = tuple(dict.fromkeys(part.strip() for part in text.split(",") if part.strip()))
    if addresses != ("local",) and not (
        addresses and all(re.fullmatch(r"\S+:\d+", a) for a in addresses)
    ):
        raise argparse.ArgumentTypeError("must be 'local', or HOST:PORT,HOST:PORT...")
    return addresses


def add_shared_settings(parser: argparse.ArgumentParser, port: int) -> None:
    add = parser.add_argument
    parser.epilog = f"Each setting is also a variable, such as {_PREFIX}METRICS_PORT. Flags win."
    add("--host", type=host, default=Settings.host, metavar="IP", help="default: %(default)s")
    add(
        "--port",
        type=between(0, 65535),
        default=port,
        metavar="N",
        help="default: %(default)s; 0 takes a free one",
    )
    add(
        "--metrics-port", type=between(0, 65535), metavar="N", help="serve Prometheus metrics there"
    )
    add(
        "--allow-insecure",
        action="store_true",
        help="bind beyond loopback without TLS and authentication",
    )
    add(
        "--stall-seconds",
        type=between(1, 3600, float),
        metavar="S",
        help=f"a step this slow is a hang (default: {Options.stall_seconds:g})",
    )
    add(
        "--log-level", type=str.lower, choices=("debug", "info", "warning", "error"), default="info"
    )


def add_gateway_settings(parser: argparse.ArgumentParser) -> None:
    add, seconds = parser.add_argument, between(0.1, 3600, float)
    add(
        "--triton",
        type=replicas,
        metavar="local|HOST:PORT,...",
        help="default: run the engine in this process",
    )
    add(
        "--max-tokens",
        type=between(64, 10**9),
        default=Settings.max_tokens,
        metavar="N",
        help="work admitted for unary calls, and for streams (default: %(default)s)",
    )
    add(
        "--grace-seconds",
        type=seconds,
        default=Settings.grace_seconds,
        metavar="S",
        help="for admitted calls to finish at shutdown (default: %(default)g)",
    )
    add(
        "--keepalive-seconds",
        type=seconds,
        default=Settings.keepalive_seconds,
        metavar="S",
        help="a client silent for twice this is dropped (default: %(default)g)",
    )
    add("--tls-cert", type=Path, metavar="PEM", help="the server's certificate chain")
    add("--tls-key", type=Path, metavar="PEM", help="its private key")
    add(
        "--tls-client-ca",
        type=Path,
        metavar="PEM",
        help="require client certificates signed by this",
    )
    add(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="require a bearer token from this file, one a line",
    )


def flags_from_environment(arguments: argparse.Namespace) -> list[str]:
    """The variables as flags, so that one parser checks both. Unknown ones are refused."""
    flags = []
    for variable, value in sorted(os.environ.items()):
        if not variable.startswith(_PREFIX) or variable in _OTHER_VARIABLES or not value:
            continue
        name = variable.removeprefix(_PREFIX).lower()
        if name not in arguments or name in ("run", "version"):
            raise InputError(f"{variable} is not a setting of this command")
        flag = f"--{name.replace('_', '-')}"
        if not isinstance(getattr(arguments, name), bool):
            flags.append(f"{flag}={value}")
        elif value.lower() not in _SWITCH:
            raise InputError(f"{variable} must be true or false")
        elif _SWITCH[value.lower()]:
            flags.append(flag)
    return flags


def _fill(kind: type[Filled], arguments: argparse.Namespace) -> Filled:
    given: dict[str, Any] = {field.name: getattr(arguments, field.name) for field in fields(kind)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def _announce(address: str) -> None:
    print(f"Serving on {address}", flush=True)


def serve(arguments: argparse.Namespace) -> int:
    """Serve gRPC."""
    settings, options = _fill(Settings, arguments), _fill(Options, arguments)
    import asyncio

    from chemscribe.gateway.server import serve
    from chemscribe.logs import log_as_json

    log_as_json(arguments.log_level)
    asyncio.run(serve(settings, options, _announce))
    return 0


def triton(arguments: argparse.Namespace) -> int:
    """Run one supervised Triton replica, for gateways to send work to."""
    options = _fill(Options, arguments)
    if not (is_loopback(arguments.host) or arguments.allow_insecure):
        raise InputError("Triton has no authentication; beyond loopback it needs --allow-insecure")
    import asyncio

    from chemscribe.engine.loading import check_device
    from chemscribe.gateway.engines import require_triton_extra
    from chemscribe.gateway.server import stop_on_signals
    from chemscribe.logs import log_as_json

    require_triton_extra()
    check_device(options)
    from chemscribe.triton.supervisor import supervised

    async def run() -> None:
        async with supervised(
            options, arguments.host, arguments.port, arguments.metrics_port
        ) as address:
            stop = stop_on_signals()
            _announce(address)
            await stop.wait()

    log_as_json(arguments.log_level)
    asyncio.run(run())
    return 0
