"""The names of workspaces, agents and hosts, and the ids of conversations."""

import hashlib
import ipaddress
import re
import secrets

from app.errors import Invalid
from app.jsontext import utf8

DEFAULT = "default"
LONGEST_NAME, LONGEST_USER = 200, 1000
NAME_PATTERN = r"^\.*[A-Za-z0-9_:@-][A-Za-z0-9._:@-]*$"
NAME_RULE = f"must be 1 to {LONGEST_NAME} of A-Z a-z 0-9 . _ : @ -, and not only dots"

_GENERATED = "conv_"
_NAME = re.compile(NAME_PATTERN)
_PRIVATE_DOMAINS = (".local", ".localhost", ".internal", ".lan", ".svc", ".home.arpa", ".ts.net")


def is_name(text: str) -> bool:
    return len(text) <= LONGEST_NAME and bool(_NAME.fullmatch(text))


def checked_name(text: str, param: str) -> str:
    if not is_name(text):
        raise Invalid(param, NAME_RULE)
    return text


def digest(text: str) -> str:
    return hashlib.sha256(utf8(text)).hexdigest()[:32]


def user_digest(user: str) -> str:
    """Hash a user's name, truncated as it is in storage, so that the name shown finds the same user."""
    return digest(user[:LONGEST_USER])


def foreign_id(text: str) -> str:
    """Return another program's id as a valid id: unchanged if it is a valid name, and otherwise hashed."""
    return text if is_name(text) else digest(text)


def new_id() -> str:
    """Generate an id for a conversation whose client sent none."""
    return _GENERATED + secrets.token_hex(12)


def is_generated_id(conversation_id: str) -> bool:
    return bool(re.fullmatch(_GENERATED + "[0-9a-f]{24}", conversation_id))


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def is_local(host: str) -> bool:
    """Tell whether a host is this machine, or one that only a private network can reach."""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(host) and ("." not in host or host.lower().endswith(_PRIVATE_DOMAINS))
