"""The gateway's settings. Each is a flag of `chemscribe serve`, and a variable."""

from dataclasses import dataclass
from pathlib import Path

from chemscribe.errors import InputError
from chemscribe.network import LOOPBACK, is_loopback


@dataclass(frozen=True)
class Settings:
    host: str = LOOPBACK
    port: int = 50051
    metrics_port: int | None = None
    # ("local",), replicas' addresses, or none for an engine in this process.
    triton: tuple[str, ...] = ()
    max_tokens: int = 16_384
    grace_seconds: float = 20.0
    keepalive_seconds: float = 20.0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    token_file: Path | None = None
    allow_insecure: bool = False

    def __post_init__(self) -> None:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.tls_client_ca and not self.tls_cert):
            raise InputError("TLS needs both --tls-cert and --tls-key")
        protected = self.tls_client_ca or (self.tls_cert and self.token_file)
        if not (is_loopback(self.host) or protected or self.allow_insecure):
            raise InputError(
                f"{self.host} is beyond loopback, so it needs TLS with --token-file or "
                "--tls-client-ca. To serve there without them, add --allow-insecure."
            )
