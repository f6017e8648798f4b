"""What hooks change as an epoch starts, such as a layer's dropout. A resume in mid-epoch does not run them again."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ...state import credentials, encoding
from ...state.owners import by_class
from ...state.values import encoded
from . import metrics

# An attribute's owner, and its name.
Key = tuple[str, str]


class EpochStartChanges:
    def __init__(self, trainer: Any, base_callback: Any) -> None:
        self.trainer, self.base_callback = trainer, base_callback
        self.changes: dict[Key, bytes] = {}
        self.lost: set[Key] = set()

    def owners(self) -> dict[str, Any]:
        trainer, model = self.trainer, self.trainer.lightning_module
        stateful = [each for each in trainer.callbacks if has_state(each, self.base_callback)]
        owners = {"trainer": trainer, "datamodule": trainer.datamodule, **by_class(stateful)}
        owners.update([*model.named_parameters(), *model.named_modules()])
        for i, dataset in enumerate(trainer.fit_loop._combined_loader.flattened):
            name = f"loader {i}"
            while (dataset := getattr(dataset, "__dict__", {}).get("dataset")) is not None:
                name += ".dataset"
                owners[name] = dataset
        for name in "", *metrics.of(model):  # all their attributes are kept
            owners.pop(name, None)
        return owners

    def values(self) -> dict[Key, object]:
        values: dict[Key, object] = {}
        for owner, instance in self.owners().items():
            if hasattr(instance, "is_leaf"):
                values[owner, "requires_grad"] = instance.requires_grad
            else:
                values.update(((owner, name), value) for name, value in getattr(instance, "__dict__", {}).items())
        return values

    @contextlib.contextmanager
    def noting(self) -> Iterator[None]:
        before = self.values()
        yield
        for key, value in self.values().items():
            if key in before and value is before[key]:
                continue
            if (content := encoded(value)) is None or credentials.is_among(key[1], value):
                self.lost.add(key)
            else:
                self.changes[key] = content

    def capture(self) -> tuple[dict[Key, bytes], list[str]]:
        """An owner that has lost one change keeps none, or a flag could say that what is lost is there."""
        spoilt = {owner for owner, _ in self.lost}
        kept = {key: content for key, content in self.changes.items() if key[0] not in spoilt}
        return kept, sorted(map(".".join, self.lost))

    def restore(self, changes: Mapping[Key, bytes]) -> None:
        self.changes, owners = dict(changes), self.owners()
        for (owner, name), content in changes.items():
            if owner in owners:
                setattr(owners[owner], name, encoding.decode(content))


def has_state(callback: object, base: Any) -> bool:
    return type(callback).state_dict is not base.state_dict  # type: ignore[attr-defined]
