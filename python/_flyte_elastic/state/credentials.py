"""Knows a credential by its name or its form. Checkpoints get shared, so none is added to one."""

from __future__ import annotations

import collections
import re

from .descriptions import is_a_description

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
MAX_HEADERS = 16
# Letters of both cases and digits, which take turns far more often than in a name.
RANDOM = re.compile(r"(?=.*[A-Z])(?=.*[a-z])[\w+/=.~-]{32,}")
RUN = re.compile(r"[A-Z][a-z]*|[a-z]+|\d+")
OPAQUE = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{20}")


def is_among(name: str, value: object) -> bool:
    """Whether plain data has one, at any depth."""
    queue, seen = [(name, value)], set()
    for name, item in queue:
        if isinstance(item, (str, bytes)):
            text = item if isinstance(item, str) else item.decode("latin-1")
            is_long = len(text) >= MIN_LENGTH or "passw" in name.lower()
            is_a_key = name.lower().endswith("key") and OPAQUE.search(text)
            if (is_long and NAME.search(name)) or is_a_key or FORM.search(text) or looks_random(text):
                return True
        elif is_a_description(item):
            queue.append((name, item[-1]))  # type: ignore[index]
        elif isinstance(item, (dict, list, tuple, set, collections.deque)) and id(item) not in seen:
            seen.add(id(item))
            entries = item.items() if isinstance(item, dict) else ((name, each) for each in item)
            queue += [(name if NAME.search(name) else str(key), each) for key, each in list(entries)]
    return False


def looks_random(text: str) -> bool:
    has_few_gaps = 10 * (text.count("_") + text.count("-")) <= len(text)
    return bool(RANDOM.fullmatch(text)) and has_few_gaps and 3 * len(RUN.findall(text)) > len(text)


def may_be_one(name: str, value: object) -> bool:
    """Less is enough for a text that the task fetches whenever it lacks it, since nothing is lost with that."""
    if isinstance(value, str) and OPAQUE.search(value):
        return True
    return (isinstance(value, (str, bytes)) or (isinstance(value, dict) and len(value) <= MAX_HEADERS)) and is_among(
        name, value
    )
