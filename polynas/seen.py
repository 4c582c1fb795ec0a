"""Whether a model has learned from samples that it is about to be scored on."""

from polynas.bundle import Bundle
from polynas.data.dataset import Dataset


def is_its_own(bundle: Bundle, dataset: Dataset) -> bool:
    """The data that it was trained on, which may have moved or changed, but not both."""
    place = bundle.config.data.path or bundle.config.data.name
    return dataset.task.label == str(place) or dataset.decoded.digest == bundle.data_digest


def why_seen(bundle: Bundle, dataset: Dataset, split: str) -> str | None:
    """Why a split that passes for unseen may hold samples that the model learned from."""
    given, is_same = dataset.given, dataset.decoded.digest == bundle.data_digest
    is_given = "test" in given and split in given if split == "val" else len(given) > 1
    if split in ("train", "all") or not is_its_own(bundle, dataset):
        return None
    if split == "val" and bundle.metrics.get("val_accuracy") is None:
        return "This model was finalized, so it has trained on the val split too."
    if is_given and _is_still_apart(bundle, dataset, split):
        return None
    if not is_same and bundle.data_digest is not None:
        cause = f"{dataset.task.label} has changed since this model was trained"
    elif dataset.task.data.grouping != bundle.config.data.grouping:
        cause = "the data is grouped otherwise than when this model was trained"
    elif split == "val" and (key := _val_key_to_restore(bundle, dataset)):
        cause = f"this model was trained with {key}"
    else:
        return None
    return f"The {split} split may now hold its training samples, since {cause}."


def seen_by_start(start: Bundle, dataset: Dataset) -> dict[str, str]:
    """The splits that cannot score a training from these weights, each with the reason."""
    found = {split: why for split in ("val", "test") if (why := why_seen(start, dataset, split))}
    if dataset.task.data.folds and is_its_own(start, dataset):
        found["val"] = "With data.folds, this model's training samples are validated on too."
    return found


def _val_key_to_restore(bundle: Bundle, dataset: Dataset) -> str | None:
    """A smaller validation split is part of a larger one, unless groups decide it."""
    before, (now, facts) = bundle.config.data, dataset.task
    if before.folds != now.folds:
        return f"data.folds={before.folds or 'none'}"
    held, asked = (each.val_fraction or facts.val_fraction for each in (before, now))
    is_apart = asked == held or (asked < held and not dataset.rows.has_groups)
    return None if is_apart or now.folds else f"data.val_fraction={held:g}"


def _is_still_apart(bundle: Bundle, dataset: Dataset, split: str) -> bool:
    """Samples may be added to either side. Where both have changed, some may have crossed."""
    before, now = bundle.split_digests, dataset.decoded.split_digests
    changed = {name for name, digest in before.items() if now.get(name) != digest}
    scored = split if split in now else "val"  # a lone val is for testing
    return before.get(scored) == now.get(scored) or changed <= {scored}
