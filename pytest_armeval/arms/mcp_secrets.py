"""Put `${VARIABLE}` values into a server's entry, and take them out of all that it says."""

import json
import os
import re
from dataclasses import replace
from urllib.parse import quote

from pytest_armeval.config.settings import McpServer
from pytest_armeval.errors import UsageError
from pytest_armeval.text import redact

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")
# Removing a value such as `1` or `true` would garble the output, and hide nothing.
_SHORTEST = 6


class Secrets:
    """`entry` holds the real values, so it is never shown or stored."""

    def __init__(self, name: str, entry: McpServer) -> None:
        self._references: dict[str, str] = {}

        def value(found: re.Match[str]) -> str:
            secret = os.environ.get(found[1], "").strip()
            if not secret:
                raise UsageError(f"[mcp.{name}] needs the variable {found[1]}; set it")
            if len(secret) >= _SHORTEST:
                spellings = (secret, json.dumps(secret)[1:-1], quote(secret), quote(secret, ""))
                self._references |= dict.fromkeys(spellings, found[0])
            return secret

        self.entry = replace(
            entry,
            command=tuple(VARIABLE.sub(value, word) for word in entry.command),
            url=entry.url and VARIABLE.sub(value, entry.url),
            env={key: VARIABLE.sub(value, text) for key, text in entry.env.items()},
            headers={key: VARIABLE.sub(value, text) for key, text in entry.headers.items()},
        )

    def scrub(self, text: str) -> str:
        return redact(text, self._references)
