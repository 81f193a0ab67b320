"""The deployment files and the documented calls agree with the product."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from chemscribe.cli.main import main
from chemscribe.gateway import server as gateway
from conftest import missing

ROOT = Path(__file__).parents[1]


def containers():
    for service in yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"].values():
        yield service["command"], service["environment"]
    deployment = next(yaml.safe_load_all((ROOT / "deploy/kubernetes/chemscribe.yaml").read_text()))
    for container in deployment["spec"]["template"]["spec"]["containers"]:
        yield (
            container["args"],
            {entry["name"]: entry.get("value", "2") for entry in container["env"]},
        )


@pytest.mark.parametrize(("words", "variables"), list(containers()))
def test_each_containers_settings_are_accepted(triton, words, variables, monkeypatch):
    """Everything up to the point where a port would be opened."""

    def stop(*arguments):
        raise SystemExit(arguments)

    monkeypatch.setattr(gateway, "_bind", stop)
    monkeypatch.setattr("chemscribe.triton.supervisor.supervised", stop)
    monkeypatch.setattr("chemscribe.logs.log_as_json", lambda level: None)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SystemExit, match=r"0\.0\.0\.0"):
        main(words)


def test_the_documented_and_scaled_on_metrics_exist(server):
    server.call("...").code(), server.call("").code()
    text = (ROOT / "docs/serving.md").read_text("utf-8") + (
        ROOT / "deploy/kubernetes/chemscribe.yaml"
    ).read_text()
    names = set(re.findall(r"\bchemscribe_[a-z_]+", text))
    assert names == set(
        re.findall(r"# TYPE (chemscribe_\w+)(?<!_created) ", server.get("/metrics"))
    )


def test_the_documented_grpcurl_calls(server):
    if not shutil.which("grpcurl"):
        missing("grpcurl")
    commands = re.findall(
        r"^grpcurl (?:.*\\\n)*.*", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE
    )
    unary, stream, scores = (
        subprocess.check_output(
            ["sh", "-c", command.replace("127.0.0.1:50051", server.address)], text=True
        )
        for command in commands
    )
    assert json.loads(unary)["operations"][0]["reagents"][0]["name"]["text"] == "ethanol"
    assert stream.count('"id"') == 2 and "text is empty" in stream
    assert json.loads(scores)["bleu4"] == 100
