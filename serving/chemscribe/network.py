"""Addresses."""

from ipaddress import ip_address

LOOPBACK = "127.0.0.1"


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    return ip_address(host).is_loopback
