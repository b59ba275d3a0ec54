"""Aligned tables, with each target beside its figure."""

import os
import platform
import sqlite3
import tempfile
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Judged:
    figure: str
    target: str
    met: bool

    def __str__(self):
        return f"{self.figure} ({self.target}: {'met' if self.met else 'MISSED'})"


def at_most(value, limit, unit="x"):
    return Judged(number(value) + unit, f"<= {limit:g}{unit}", value <= limit)


def at_least(value, limit, unit="x"):
    return Judged(number(value) + unit, f">= {limit:g}{unit}", value >= limit)


def number(value):
    """About three digits."""
    size = abs(value)
    return f"{value:,.{0 if size >= 100 else 1 if size >= 10 else 2 if size >= 1 else 3}f}"


def ms(seconds):
    return seconds * 1000


class Table:
    def __init__(self, title, *headings):
        self.title = title
        self.headings = headings
        self.rows = []

    def add(self, *cells):
        self.rows.append(cells)

    @property
    def misses(self):
        return sum(isinstance(c, Judged) and not c.met for row in self.rows for c in row)

    def __str__(self):
        columns = [_aligned(column) for column in zip(self.headings, *self.rows, strict=True)]
        lines = ["  " + "  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
        return "\n".join([self.title, *lines])


def _aligned(column):
    texts = [_text(cell) for cell in column]
    pad = str.rjust if any(isinstance(cell, int | float) for cell in column) else str.ljust
    return [pad(text, max(map(len, texts))) for text in texts]


def _text(cell):
    if isinstance(cell, float):
        return number(cell)
    return "-" if cell is None else f"{cell:,}" if isinstance(cell, int) else str(cell)


def hardware():
    processor, facts = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    for line in facts.read_text().splitlines() if facts.exists() else ():
        if line.startswith("model name"):
            processor = line.partition(":")[2].strip()
    return (
        f"{processor}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB,"
        f" load {os.getloadavg()[0]:.1f}\n"
        f"{platform.system()} {platform.release()}, Python {platform.python_version()},"
        f" SQLite {sqlite3.sqlite_version}, stores in {tempfile.gettempdir()}"
    )
