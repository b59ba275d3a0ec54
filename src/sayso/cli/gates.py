"""Import the gate that `module:gate` or `/path/app.py:gate` names."""

import os
import sys
import traceback
from importlib import import_module, util
from pathlib import Path
from types import ModuleType

from sayso.agent.gate import Gate, unconnected
from sayso.core.errors import SaysoError, UsageError
from sayso.core.text import one_line, suggestion


def load_gate(target: str, url: str | None = None, token: str | None = None) -> Gate:
    """Import a gate without opening its store, since `url` and `token` may replace its own."""
    location, colon, name = target.rpartition(":")
    if not (colon and name.isidentifier()):
        location, name = target, "gate"
    module = _imported(location)
    gate = getattr(module, name, None)
    if not isinstance(gate, Gate):
        gates = [key for key, value in vars(module).items() if isinstance(value, Gate)]
        hint = suggestion(name, gates) or (f" It has: {', '.join(gates)}." if gates else "")
        raise UsageError(f"{location} has no Gate named '{name}'.{hint}")
    if url is not None or token is not None:
        gate.redirect(url or gate.url, token=token or gate.token, clock=gate.clock)
    return gate


def _imported(location: str) -> ModuleType:
    is_file = location.endswith(".py")
    if is_file and not os.path.isfile(location):
        raise UsageError(f"There is no file {location}.")
    try:
        with unconnected():
            if is_file:
                return _run_file(Path(location).resolve())
            sys.path.insert(0, os.getcwd())
            return import_module(location)
    except SaysoError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{location}.".startswith(f"{error.name}."):
            raise UsageError(
                f"There is no module '{location}' here. Write module:gate or /path/app.py:gate."
            ) from None
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f" at {frames[-1].filename}:{frames[-1].lineno}" if frames else ""
        cause = one_line(f"{type(error).__name__}: {error}", 400)
        raise UsageError(f"Importing {location} failed{place}: {cause}") from None


def _run_file(path: Path) -> ModuleType:
    sys.path.insert(0, str(path.parent))
    name = path.stem if path.stem not in sys.modules else f"_sayso_app_{path.stem}"
    spec = util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
