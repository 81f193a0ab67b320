"""TLS, tokens, and settings."""

import datetime
import ipaddress
import os

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_health.v1 import health_pb2, health_pb2_grpc

import chemscribe
from chemscribe.cli.main import main
from chemscribe.gateway.settings import Settings
from server import Server
from servers import SHORT


def self_signed(folder, name):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    day, loopback = datetime.timedelta(1), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(x509.SubjectAlternativeName([loopback]), False).sign(
        key, hashes.SHA256()
    )
    pem, paths = serialization.Encoding.PEM, (folder / f"{name}.pem", folder / f"{name}.key")
    paths[0].write_bytes(certificate.public_bytes(pem))
    paths[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return paths


def test_mutual_tls_and_tokens_set_from_the_environment(engine_flags, tmp_path, capsys):
    ours, theirs, stranger = (
        self_signed(tmp_path, name) for name in ("server", "client", "stranger")
    )
    (tokens := tmp_path / "tokens").write_text("old-token\r\n\r\nnew-token\r\n")
    variables = {
        "TLS_CERT": ours[0],
        "TLS_KEY": ours[1],
        "TLS_CLIENT_CA": theirs[0],
        "TOKEN_FILE": tokens,
        "PORT": 1,
    }
    environment = os.environ | {
        f"CHEMSCRIBE_{name}": str(value) for name, value in variables.items()
    }
    good = {"token": "new-token", "tls_ca": ours[0], "tls_cert": theirs[0], "tls_key": theirs[1]}
    with Server("serve", *engine_flags, environment=environment) as server:
        assert not server.address.endswith(":1")

        def codes(**changes):
            found = set()
            with chemscribe.Client(server.address, **good | changes) as client:
                for call, arguments in (
                    (client.transcribe, [SHORT]),
                    (client.transcribe, [[SHORT]]),
                    (client.score, ["", ""]),
                ):
                    try:
                        call(*arguments)
                        found.add("OK")
                    except chemscribe.ServerError as error:
                        found.add(error.code)
            return found

        assert codes() == codes(token="old-token") == {"OK"}
        assert codes(token=None) == codes(token="new-toke") == {"UNAUTHENTICATED"}
        for changes in (
            {"tls_ca": None, "tls_cert": None, "tls_key": None},
            {"tls_ca": stranger[0]},
            {"tls_cert": None, "tls_key": None},
            {"tls_cert": stranger[0], "tls_key": stranger[1]},
        ):
            assert codes(**changes) == {"UNAVAILABLE"}
        credentials = grpc.ssl_channel_credentials(
            *(path.read_bytes() for path in (ours[0], theirs[1], theirs[0]))
        )
        with grpc.secure_channel(server.address, credentials) as channel:
            assert (
                health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
                == 1
            )

        (tmp_path / "token").write_text("new-token\n")
        (tmp_path / "text").write_text(SHORT)
        flags = {
            "token-file": tmp_path / "token",
            "tls-ca": ours[0],
            "tls-cert": theirs[0],
            "tls-key": theirs[1],
        }
        assert (
            main(
                [
                    "transcribe",
                    str(tmp_path / "text"),
                    "--server",
                    server.address,
                    *(f"--{k}={v}" for k, v in flags.items()),
                ]
            )
            == 0
        )
        assert "water" in capsys.readouterr().out
        assert "-token" not in server.log()


@pytest.mark.parametrize(
    ("protection", "allowed"),
    [
        ({}, False),
        ({"token_file": "t"}, False),
        ({"tls_cert": "c", "tls_key": "k"}, False),
        ({"tls_cert": "c", "tls_key": "k", "token_file": "t"}, True),
        ({"tls_cert": "c", "tls_key": "k", "tls_client_ca": "a"}, True),
        ({"allow_insecure": True}, True),
    ],
)
def test_beyond_loopback_needs_protection_or_the_flag(protection, allowed):
    if allowed:
        assert Settings(host="0.0.0.0", **protection).host == "0.0.0.0"
    else:
        with pytest.raises(chemscribe.InputError, match="--allow-insecure"):
            Settings(host="0.0.0.0", **protection)


@pytest.mark.parametrize(
    ("words", "variables", "message"),
    [
        (["serve"], {"CHEMSCRIBE_MAX_TOKEN": "9"}, "CHEMSCRIBE_MAX_TOKEN is not a setting"),
        (["serve"], {"CHEMSCRIBE_ALLOW_INSECURE": "maybe"}, "true or false"),
        (["serve"], {"CHEMSCRIBE_PORT": "eighty"}, "invalid number value"),
        (["serve", "--tls-cert", "c"], {}, "both --tls-cert and --tls-key"),
        (
            ["serve", "--port", "0", "--tls-cert", __file__, "--tls-key", __file__],
            {},
            "must be PEM",
        ),
        (["serve", "--triton", "somewhere"], {}, "HOST:PORT"),
        (["serve", "--precision", "bf16"], {}, "precision on cpu"),
        (["triton", "--host", "0.0.0.0"], {}, "--allow-insecure"),
    ],
)
def test_wrong_settings_are_refused(words, variables, message, monkeypatch, capsys):
    monkeypatch.setattr("chemscribe.logs.log_as_json", lambda level: None)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    try:
        assert main(words) == 1
    except SystemExit as exit:
        assert exit.code == 2
    assert message in capsys.readouterr().err
