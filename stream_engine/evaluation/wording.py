"""A scorecard's figures as text, for the terminal and the report alike."""

ABSENT = "–"


def printable(text: str) -> str:
    """Users' text with control characters spelt out, so that it cannot steer a terminal or pose as ours."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def percent(value: float | None) -> str:
    return ABSENT if value is None else f"{value:z.2%}"


def bps(value: float | None) -> str:
    return ABSENT if value is None else f"{value:z,.{3 if abs(value) < 1 else 2}f}"
