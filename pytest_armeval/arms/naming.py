"""A pinned name says what the content is: `<kind>:<label>@<12 hex>`."""

import hashlib
import json
import re


def pinned_name(kind: str, label: str, content: object) -> str:
    """`content` is JSON data and bytes: all that the model may see, and no absolute path."""
    text = json.dumps(
        content, sort_keys=True, default=lambda data: hashlib.sha256(data).hexdigest()
    )
    return name_of_bytes(kind, label, text.encode())


def name_of_bytes(kind: str, label: str, content: bytes) -> str:
    short = "_".join(re.findall(r"[A-Za-z0-9.-]+", label))[:40].rstrip("_")
    return f"{kind}:{short or kind}@{hashlib.sha256(content).hexdigest()[:12]}"
