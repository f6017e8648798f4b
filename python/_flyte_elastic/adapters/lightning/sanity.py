"""What the sanity check leaves behind, such as a history's first entry. A resume skips it, and puts that back."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping

from ...snapshot.belongings import apply
from ...state import encoding
from ...state.attributes import Attributes, Key
from ...state.variables import VARIABLES, variables_of

RAISED = encoding.encode(True)


def changes_by(check: Callable[[], None], owners: Mapping[str, object], ignored: Collection[str]) -> dict[Key, bytes]:
    """A flag says that the process has been set up, which a new one has yet to be."""
    watched = Attributes({**owners, VARIABLES: variables_of([*owners.values()])}, ignored)
    check()
    return {key: content for key, content in watched.capture()[0].items() if content != RAISED}


def put_back(changes: Mapping[Key, bytes], owners: Mapping[str, object]) -> None:
    """A list or a dict is filled in place, since other names may refer to it."""
    homes = {VARIABLES: variables_of([*owners.values()]), **{name: vars(each) for name, each in owners.items()}}
    for (owner, name), content in changes.items():
        home, value = homes.get(owner, {}), encoding.decode(content)
        if type(value) in (list, dict) and type(home.get(name)) is type(value):
            apply("items" if type(value) is list else "entries", home[name], value)
        else:
            home[name] = value
