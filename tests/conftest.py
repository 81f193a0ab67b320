import os
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import chemscribe
from chemscribe_export.base import DEFAULT_BASE, fetch_base
from chemscribe_export.store import ADAPTERS, Origin
from servers import ENGINES, FaultyServer


def missing(part):
    """A user's machine may lack a part. .ci/run sets this variable, because CI may not."""
    (pytest.fail if os.environ.get("TESTS_MAY_NOT_SKIP") else pytest.skip)(f"needs {part}")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("CHEMSCRIBE_DATA"):
        missing("the public data: set CHEMSCRIBE_DATA")
    return Path(os.environ["CHEMSCRIBE_DATA"])


@pytest.fixture(scope="session")
def torch():
    if not all(map(find_spec, ("torch", "transformers", "peft"))):
        missing("the 'train' extra")
    import torch

    return torch


@pytest.fixture(scope="session")
def triton():
    if sys.platform != "linux" or sys.version_info >= (3, 14) or not find_spec("tritonclient"):
        missing("Triton: Linux, Python up to 3.13 and the 'triton' extra")


@pytest.fixture(scope="session")
def scribe():
    with chemscribe.ChemScribe() as model:
        yield model


@pytest.fixture(scope="session")
def base():
    return fetch_base(DEFAULT_BASE)


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported") / "model"
    Origin(ADAPTERS / "transcribe").export(folder, with_checkpoint=True)
    return folder


@pytest.fixture(scope="session")
def tiny_base(torch, base, tmp_path_factory):
    """Makes a random T5 with the real tokenizer, from changes to a small config."""
    from transformers import T5Config, T5ForConditionalGeneration

    def make(**changes):
        sizes = {"d_model": 64, "d_ff": 128, "d_kv": 64, "num_heads": 2, "num_layers": 2}
        torch.manual_seed(0)
        config = T5Config(**sizes | {"dropout_rate": 0, "decoder_start_token_id": 0} | changes)
        folder = tmp_path_factory.mktemp("base")
        T5ForConditionalGeneration(config).save_pretrained(folder)
        (folder / "tokenizer.json").write_bytes((base / "tokenizer.json").read_bytes())
        return folder

    return make


@pytest.fixture(scope="session", params=ENGINES)
def engine_flags(request, scribe):
    if request.param == "triton":
        request.getfixturevalue("triton")
    return ENGINES[request.param]


@pytest.fixture(scope="session")
def running_server(engine_flags):
    limits = ["--max-tokens", "2048", "--keepalive-seconds", "2", "--threads", "1"]
    with FaultyServer("serve", *engine_flags, *limits) as server:
        yield server


@pytest.fixture
def server(running_server, scribe):
    """A shared gateway, embedded and then through Triton, which each test must leave in order."""
    yield running_server
    running_server.assert_recovered(scribe)
