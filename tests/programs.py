"""What the tests drive beside Python. Without one they skip, which fails in CI."""

import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def node_package(name):
    folder = Path(__file__).with_name("node_modules") / name
    if not folder.is_dir():
        pytest.skip(f"{name} is not installed: run `npm install` in tests/")
    return folder


def axe_script():
    return (node_package("axe-core") / "axe.min.js").read_text(encoding="utf-8")
