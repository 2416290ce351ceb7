"""Exchanges' public data, through ccxt. The modules here import it, so call `require_ccxt` first."""

import importlib.util

from stream_connectors.errors import InputError


def require_ccxt() -> None:
    if importlib.util.find_spec("ccxt") is None:
        raise InputError(
            "reading an exchange needs ccxt, which is not installed; "
            "in the project's folder, run: pip install '.[exchanges]'"
        )
