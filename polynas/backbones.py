"""Pretrained networks from timm, by their name on the Hugging Face Hub or from a folder."""

import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from polynas.config.datasets import Backbone
from polynas.errors import InputError, cause_of
from polynas.files import atomically

_FILES = ("config.json", "model.safetensors")  # never a pickle
_LARGEST_DEFAULT_SIDE = 224


class Backboned(nn.Module):
    """A whole model: it takes pictures, and only its `head` was trained here."""

    def __init__(self, about: Backbone, head: nn.Module) -> None:
        super().__init__()
        self.about, self.backbone, self.head = about, load_backbone(about), head

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(images)[..., None, None])
        return logits


def head_of(network: nn.Module) -> nn.Module:
    return network.head if isinstance(network, Backboned) else network


def is_timm_model(source: str) -> bool:
    """Rather than a bundle of ours, or a path that is wrong."""
    with suppress(OSError, ValueError, TypeError):
        return "architecture" in json.loads(Path(source, _FILES[0]).read_bytes())
    return source.startswith("timm/")


def describe_backbone(name: str, side: int | None) -> Backbone:
    """It is downloaded if it must be."""
    from torch.utils.flop_counter import FlopCounterMode

    folder = _folder_of(name)
    try:
        about = json.loads((folder / _FILES[0]).read_bytes())["pretrained_cfg"]
        channels, usual, _ = about["input_size"]
        side = side or min(usual, _LARGEST_DEFAULT_SIDE)
        with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
            network = _built(folder, side, pretrained=False)
            [features] = network(torch.empty(1, channels, side, side)).shape[1:]
    except (AssertionError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{name} is not a timm model for that size: {cause_of(error)}.") from None
    return Backbone(
        name=name,
        sha256=_digest_of(folder),
        side=side,
        mean=tuple(about["mean"]),
        std=tuple(about["std"]),
        features=features,
        params=sum(each.numel() for each in network.parameters()),
        flops=counter.get_total_flops() // 2,
        licence=about.get("license"),
    )


def digest_of_backbone(name: str) -> str:
    return _digest_of(_folder_of(name))


def load_backbone(about: Backbone) -> nn.Module:
    with torch.random.fork_rng(devices=[]):
        return _built(_pinned_folder(about), about.side, pretrained=True).requires_grad_(False)


def copy_backbone(about: Backbone, target: Path) -> None:
    source = _pinned_folder(about)
    with atomically(target) as scratch:
        scratch.mkdir()
        for name in _FILES:
            shutil.copyfile(source / name, scratch / name)


def _built(folder: Path, side: int, *, pretrained: bool) -> nn.Module:
    import timm

    about = json.loads((folder / _FILES[0]).read_bytes())["pretrained_cfg"]
    size: dict[str, Any] = {"img_size": side} if about.get("fixed_input_size") else {}
    return timm.create_model(f"local-dir:{folder}", pretrained, num_classes=0, **size).eval()


def _pinned_folder(about: Backbone) -> Path:
    if _digest_of(folder := about.copy_in or _folder_of(about.name)) != about.sha256:
        raise InputError(f"{folder} is damaged, or is not the {about.name} that was used before.")
    return folder


def _folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    def fetched(**options: Any) -> Path:
        return Path(snapshot_download(name, allow_patterns=list(_FILES), **options))

    with suppress(Exception):  # a copy needs no network, and does not change under a search
        copy = fetched(local_files_only=True)
        if all((copy / each).exists() for each in _FILES):
            return copy
    try:
        return fetched()
    except Exception as error:  # the Hub's client raises those of whichever HTTP library it has
        raise InputError(
            f"{name} is not a folder, and could not be downloaded: {cause_of(error)}. Put its "
            f"{' and '.join(_FILES)} from huggingface.co/{name} in a folder, and name that."
        ) from None


def _digest_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for name in _FILES:
        try:
            with (folder / name).open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"cannot read {folder / name}: {error.strerror}.") from None
    return digest.hexdigest()
