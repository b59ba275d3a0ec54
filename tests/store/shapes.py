"""The shapes of what is stored: the families of keys, and the defaults that JSON leaves out."""

import json
import pkgutil
import re
from importlib import import_module

from msgspec import NODEFAULT, Struct, structs, to_builtins

from sayso.service.engine.records import FAMILIES

STORING = ("sayso.core", "sayso.policy", "sayso.service")


def defaults():
    """For each stored type, the default of each field that has one."""
    found = {}
    for package in map(import_module, STORING):
        for listed in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for kind in vars(import_module(listed.name)).values():
                is_own = isinstance(kind, type) and kind.__module__ == listed.name
                if is_own and issubclass(kind, Struct) and kind.__struct_config__.omit_defaults:
                    found[kind.__name__] = dict(_fields(kind))
    return json.loads(json.dumps(found, sort_keys=True))


def _fields(kind):
    for field in structs.fields(kind):
        if field.default_factory is not NODEFAULT:
            yield field.encode_name, to_builtins(field.default_factory())
        elif field.default is not NODEFAULT:
            yield field.encode_name, to_builtins(field.default)


def family_of(key):
    """The most specific family that a key fits."""
    for family in sorted(FAMILIES, key=lambda family: -len(family.pattern)):
        if re.fullmatch(family.pattern.replace("{}", ".+"), key):
            return family
    raise AssertionError(f"{key} is of no declared family")
