"""Knows a credential by its name or its form. Checkpoints get shared, so none is added to one."""

from __future__ import annotations

import collections
import re

NAME = re.compile(
    r"(token|secret|passw(or)?d|credentials?|creds|auth|authorization|cookies?|(api|access|secret|private)[-_]?key)$",
    re.IGNORECASE,
)
FORM = re.compile(
    r"\b(Bearer \S{12}|eyJ[\w-]{12}|(hf|gh[opsu])_[A-Za-z0-9]{30}|ya29\.\S{20})"
    r"|PRIVATE KEY-----|://[^/\s:]+:[^/\s]+@|[?&][\w-]*([Ss]ignature|sig|token)="
)
# A shorter text under such a name is a word, as a tokenizer's is.
MIN_LENGTH = 16


def is_among(name: str, value: object) -> bool:
    """Whether plain data has one, at any depth."""
    queue, seen = [(name, value)], set()
    for name, item in queue:
        if isinstance(item, (str, bytes)):
            text = item if isinstance(item, str) else item.decode("latin-1")
            is_long = len(text) >= MIN_LENGTH or "passw" in name.lower()
            if (is_long and NAME.search(name)) or FORM.search(text):
                return True
        elif isinstance(item, (dict, list, tuple, set, collections.deque)) and id(item) not in seen:
            seen.add(id(item))
            entries = item.items() if isinstance(item, dict) else ((name, each) for each in item)
            queue += [(name if NAME.search(name) else str(key), each) for key, each in list(entries)]
    return False
