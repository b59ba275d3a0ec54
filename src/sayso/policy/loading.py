"""Read and check a policy file."""

import tomllib
from os import PathLike
from pathlib import Path

from msgspec import ValidationError, convert

from sayso.core.errors import PolicyError
from sayso.policy.model import Policy


def read_text(path: str | PathLike[str]) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise PolicyError(f"Cannot read the policy file {path}: {error}") from None


def parse(text: str, source: str = "policy") -> Policy:
    try:
        return convert(tomllib.loads(text), Policy)
    except (tomllib.TOMLDecodeError, ValidationError) as error:
        raise PolicyError(f"{source}: {error}") from None
