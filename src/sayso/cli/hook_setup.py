"""`sayso hook --settings`, `--install` and `--uninstall`."""

import json
import os
import tempfile
from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from sayso.adapters.claude import settings
from sayso.adapters.claude.relay import Server
from sayso.agent.console_notices import command
from sayso.cli import complain
from sayso.connect import connect
from sayso.core.accounts import id_in
from sayso.core.errors import UsageError
from sayso.core.ids import key_of
from sayso.core.principal import Principal, Role
from sayso.requests.actions import WhoAmI

_AGENT = "claude"
_PRIVATE = 0o600


def set_up(given: Namespace, wait: float) -> None:
    if given.settings:
        return _print_settings(given, wait)
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    path = Path(given.file or folder / "settings.json")
    if given.install:
        return _install(given, wait, path)
    if path.exists():
        _write_settings(path, settings.with_hooks(settings.read(path), {}))
    print(f"{path} has no hooks of sayso now.")
    return None


def _print_settings(given: Namespace, wait: float) -> None:
    if given.http:
        hooks = settings.http_hooks(Server.located(given.url), wait)
    else:
        options = ("--url", given.url) if given.url else ()
        hooks = settings.command_hooks(command("hook", *options, "--wait", given.wait), wait)
    print(json.dumps({"hooks": hooks}, indent=2))
    complain("Settings are often shared, so they hold no token. Set SAYSO_TOKEN for the host.")


def _install(given: Namespace, wait: float, path: Path) -> None:
    """The settings are written last, since hooks that reach no server would block every call."""
    settings.read(path)
    home = Path.home() / ".sayso"
    if given.url or os.environ.get("SAYSO_URL"):
        url = Server.located(given.url)
        token = (given.token or os.environ.get("SAYSO_TOKEN") or "").strip()
        holder = connect(url, Principal("", Role.AGENT), token=token).ask(WhoAmI())
        if holder.role is not Role.AGENT:
            raise UsageError(
                f"The agent could read this token, which is the {holder.role} {holder.name}'s. "
                f"Give it one from `sayso token create --agent {_AGENT}`."
            )
        return _add_hooks(given, wait, path, url, token, home / f"{key_of(url)[:8]}.token")

    from sayso.cli.serve import DEFAULT_PORT, serve
    from sayso.server.listener import address, listen

    if not 0 <= (port := DEFAULT_PORT if given.port is None else given.port) <= 65535:
        raise UsageError("--port must be from 0 to 65535.")
    with listen("127.0.0.1", port) as free:
        url, port = address(free), free.getsockname()[1]
        home.mkdir(mode=0o700, exist_ok=True)
        database, token_file = str(home / "sayso.db"), home / f"{_AGENT}.token"
        _add_hooks(given, wait, path, url, _equip(database, token_file), token_file)
    print("While this server is stopped, every call is denied. The same command starts it again.")
    return serve(database, port=port)


def _add_hooks(
    given: Namespace, wait: float, path: Path, url: str, token: str, token_file: Path
) -> None:
    _write(token_file, f"{token}\n", _PRIVATE)
    mode = None
    if not given.http:
        options = ("--url", url, "--token-file", str(token_file), "--wait", given.wait)
        hooks = settings.command_hooks(command("hook", *options), wait)
    elif given.file:
        hooks = settings.http_hooks(url, wait)
        complain(f"{path} may be shared, so it holds no token. Set SAYSO_TOKEN from {token_file}.")
    else:
        hooks, mode = settings.http_hooks(url, wait, token), _PRIVATE
    content = settings.with_hooks(settings.read(path), hooks)
    _write_settings(path, content, mode)
    print(f"Claude Code now asks {url} before each tool call.")
    print(f"The hooks are in {path}, and `sayso hook --uninstall` takes them out.", flush=True)
    if content.get("disableAllHooks"):
        complain(f"No hook runs while {path} has `disableAllHooks`.")


def _equip(database: str, token_file: Path) -> str:
    """Give a new store the preset and a token. One that has them keeps them."""
    from sayso.cli import options
    from sayso.cli.policy import PRESETS
    from sayso.requests.policies import ApplyPolicy, PoliciesInForce
    from sayso.requests.tokens import CreateToken, ListTokens
    from sayso.service.actions.credential_masks import scanner

    service = options.operator(database, None, create=True)
    if not service.ask(PoliciesInForce()):
        service.ask(ApplyPolicy((PRESETS / "claude.toml").read_text("utf-8"), "claude.toml"))
    print("Loading the rules that mask credentials. The first time takes some seconds.", flush=True)
    scanner()  # The first call should not have to wait for that.
    with suppress(FileNotFoundError):
        token = token_file.read_text().strip()
        if any(known.id == id_in(token) for known in service.ask(ListTokens())):
            return token
    return service.ask(CreateToken(_AGENT, Role.AGENT)).secret


def _write_settings(path: Path, content: dict[str, Any], mode: int | None = None) -> None:
    mode = mode or (path.stat().st_mode & 0o777 if path.exists() else 0o644)
    _write(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n", mode)


def _write(path: Path, text: str, mode: int) -> None:
    """Replace the file in one step. A link to it, as from a folder of dotfiles, stays a link."""
    real = path.resolve()
    try:
        real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=real.parent) as scratch:
            (draft := Path(scratch, real.name)).write_bytes(text.encode(errors="backslashreplace"))
            draft.chmod(mode)
            draft.replace(real)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
