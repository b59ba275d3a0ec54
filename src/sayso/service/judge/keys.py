"""The judge's key, which is only ever in a process's environment."""

import os


def key_in(key_env: str | None) -> str:
    return os.environ.get(key_env, "").strip() if key_env else ""


def key_problem(key_env: str | None) -> str | None:
    """Why this process cannot ask the judge."""
    if key_env is None:
        return None
    if not (key := key_in(key_env)):
        return f"Its key is missing: {key_env} is not set in the process that holds the store."
    if not (key.isascii() and key.isprintable()):
        return f"{key_env} holds characters that no key has."
    return None
