"""Whether a model has learned from samples that it is about to be scored on."""

from dataclasses import dataclass, replace
from typing import Any

from polynas.bundle import Bundle
from polynas.config.datasets import DataConfig
from polynas.data.dataset import Dataset


@dataclass(frozen=True)
class Learned:
    """The data that some weights were trained on. Older bundles lack the digests."""

    data: DataConfig
    digest: str | None
    split_digests: dict[str, str]
    groups_digest: str | None
    kept_validation_apart: bool = True

    @classmethod
    def of(cls, bundle: Bundle) -> "Learned":
        digests = bundle.data_digest, bundle.split_digests, bundle.groups_digest
        return cls(bundle.config.data, *digests, bundle.metrics.get("val_accuracy") is not None)

    @classmethod
    def from_training_split(cls, dataset: Dataset) -> "Learned":
        decoded = dataset.decoded
        return cls(dataset.task.data, decoded.digest, decoded.split_digests, decoded.groups_digest)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Learned":
        return replace(cls(**tree), data=DataConfig.parse(tree["data"], ("data",)))

    def to_tree(self) -> dict[str, Any]:
        return vars(self) | {"data": self.data.model_dump(mode="json")}

    def is_of(self, dataset: Dataset) -> bool:
        """The data may have moved or changed, but not both."""
        place = self.data.path or self.data.name
        return dataset.task.label == str(place) or dataset.decoded.digest == self.digest

    def why_seen(self, dataset: Dataset, split: str) -> str | None:
        """Why a split that passes for unseen may hold samples that were learned from."""
        given, is_same = dataset.given, dataset.decoded.digest == self.digest
        is_given = "test" in given and split in given if split == "val" else len(given) > 1
        if split in ("train", "all") or not self.is_of(dataset):
            return None
        if split == "val" and not self.kept_validation_apart:
            return "This model was finalized, so it has trained on the val split too."
        if is_given and self._is_still_apart(dataset, split):
            return None
        has_its_groups = self.groups_digest in (None, dataset.decoded.groups_digest)
        if not is_same and self.digest is not None:
            cause = f"{dataset.task.label} has changed since this model was trained"
        elif dataset.task.data.grouping != self.data.grouping or not has_its_groups:
            cause = "the data is grouped otherwise than when this model was trained"
        elif split == "val" and (key := self._val_key_to_restore(dataset)):
            cause = f"this model was trained with {key}"
        else:
            return None
        return f"The {split} split may now hold its training samples, since {cause}."

    def spoiled_splits(self, dataset: Dataset) -> dict[str, str]:
        """Those that cannot score a network that starts or learns from these weights, and why."""
        found = {x: why for x in ("val", "test") if (why := self.why_seen(dataset, x))}
        if dataset.task.data.folds and self.is_of(dataset):
            found["val"] = "With data.folds, this model's training samples are validated on too."
        return found

    def _val_key_to_restore(self, dataset: Dataset) -> str | None:
        """A smaller validation split is part of a larger one, unless groups decide it."""
        before, (now, facts) = self.data, dataset.task
        if before.folds != now.folds:
            return f"data.folds={before.folds or 'none'}"
        held, asked = (each.val_fraction or facts.val_fraction for each in (before, now))
        is_apart = asked == held or (asked < held and not dataset.rows.has_groups)
        return None if is_apart or now.folds else f"data.val_fraction={held:g}"

    def _is_still_apart(self, dataset: Dataset, split: str) -> bool:
        """Samples may be added to either side. Where both have changed, some may have crossed."""
        before, now = self.split_digests, dataset.decoded.split_digests
        changed = {name for name, digest in before.items() if now.get(name) != digest}
        scored = split if split in now else "val"  # a lone val is for testing
        return before.get(scored) == now.get(scored) or changed <= {scored}
