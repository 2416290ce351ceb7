"""`schema`: the JSON Schemas of the messages."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from stream_connectors.errors import InputError

Kind = Literal["tick", "signal", "status", "score", "rejected"]


def schema(
    kind: Annotated[Kind | None, Argument(help="The kind of message.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write KIND.json there; all by default.")] = None,
) -> None:
    """Print the JSON Schema of a kind of message.

    \b
    Examples:
      stream-engine schema signal
      stream-engine schema --out schemas
    """
    from stream_engine.service.health.messages import schemas

    texts = {name: json.dumps(body, indent=2) for name, body in schemas().items() if kind in (None, name)}
    if out is None:
        if kind is None:
            raise InputError(f"name one of {', '.join(texts)}, or give --out DIR for them all")
        print(texts[kind])
        return
    try:
        out.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (out / f"{name}.json").write_text(text + "\n")
    except OSError as error:
        raise InputError(f"cannot write in {out}: {error.strerror}; choose another --out") from None
