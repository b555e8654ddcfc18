"""Wording for messages, in which text from a model must stay text."""

from collections.abc import Iterable


def printable(text: str) -> str:
    """Spell out line breaks, terminal escapes and the other characters that do not print."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def quote(name: str) -> str:
    return '"' + printable(name.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def quote_all(names: Iterable[str]) -> str:
    return ", ".join(map(quote, names)) or "none"


def count(n: int, noun: str) -> str:
    return f"{n} {noun}{'' if n == 1 else 's'}"
