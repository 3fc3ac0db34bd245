"""Short, stable names for things that were computed."""

import hashlib
import json


def key_of(*parts: object) -> str:
    """A hash of JSON values and bytes. The order of a mapping's keys does not count."""
    text = json.dumps(parts, sort_keys=True, default=lambda raw: hashlib.sha256(raw).hexdigest())
    return hashlib.sha256(text.encode()).hexdigest()[:16]
