"""Keeps text in a CSV file from being run as a formula, in a way that can be undone."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]").match


def escape_cell(text: str) -> str:
    return f"'{text}" if _FORMULA(text) else text


def unescape_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA(text) else text
