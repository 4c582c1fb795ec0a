"""The keys of a config that tell one training from another.

Checkpoints and trials are stored under a hash of these, so a new key must not change it.
"""

from typing import Any

from polynas.config.values import Section

_STAGED = "family blocks widths width_scale stem branch groups activation pool he"
_HEMET = "family width_scale activation pool he"
# Never add to these. A new family has no entry.
_FORMAT_1_KEYS = {
    "train": "epochs batch_size optimizer lr momentum weight_decay schedule warmup_epochs "
    "clip_norm label_smoothing augment precision compile engine zero seed",
    "polynet": f"{_STAGED} decomposition block_degree ranks phi ibn_ratio dropblock "
    "dropblock_size dense alpha init mix_layers conv",
    "resnet": _STAGED,
    "sckn": "family widths width_scale he",
    "alexnet": _HEMET,
    "squeezenet": f"{_HEMET} swap",
    "inception": f"{_HEMET} swap",
}


def identifying_keys(section: Section, kind: str) -> dict[str, Any]:
    """All that format 1 had, and later ones only where they differ from their default."""
    always = _FORMAT_1_KEYS.get(kind, "family").split()
    idle = {
        key
        for key, field in type(section).model_fields.items()
        if key not in always
        and getattr(section, key) == field.get_default(call_default_factory=True)
    }
    return section.model_dump(mode="json", exclude=idle)
