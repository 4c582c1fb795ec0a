"""Trained weights, in the form from which a network of any size takes its own."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save
from torch import Tensor, nn

from polynas.bundle import portable
from polynas.config.families import InputShape, ModelConfig
from polynas.container import Container
from polynas.cost.weightless import build_weightless
from polynas.data.dataset import Dataset
from polynas.files import write_bytes
from polynas.seen import Learned
from polynas.sharing.places import Place, places_of

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class SharedWeights:
    tensors: Mapping[str, Tensor]  # by the key of their place
    classes: tuple[str, ...]
    learned: Learned | None = None

    @classmethod
    def of(cls, network: nn.Module, config: ModelConfig, classes: Sequence[str]) -> "SharedWeights":
        own, tensors = portable(network.state_dict()), {}
        for name, place in places_of(network, config).items():
            tensors[place.key] = own[name].new_zeros(place.extent)
            tensors[place.key][place.cut(_CPU)] = own[name]
        return cls(tensors, tuple(classes))

    @classmethod
    def read(cls, file: Path) -> "SharedWeights":
        stored = Container.read(file, "shared weights")
        tensors = {key: torch.from_numpy(each) for key, each in stored.arrays.items()}
        learned = stored.header.get("learned")
        return cls(tensors, tuple(stored.header["classes"]), learned and Learned.from_tree(learned))

    def save(self, file: Path) -> None:
        arrays = {key: each.numpy() for key, each in self.tensors.items()}
        header = {"classes": self.classes, "learned": self.learned and self.learned.to_tree()}
        write_bytes(file, Container("shared weights", header, arrays).to_bytes())

    def spoiled_splits(self, dataset: Dataset) -> dict[str, str]:
        return self.learned.spoiled_splits(dataset) if self.learned else {}

    def for_network(
        self, config: ModelConfig, shape: InputShape, classes: Sequence[str]
    ) -> "Inheritance":
        """All that it has a place for, less its head unless the classes are the same."""
        network = build_weightless(config, shape, len(classes))
        places = places_of(network, config)
        if tuple(classes) != self.classes:
            # The head is whatever changes with the number of classes, in a user's network too.
            other = places_of(build_weightless(config, shape, len(classes) + 1), config)
            places = {name: place for name, place in places.items() if place == other.get(name)}
        found = {k: (x, self.tensors[x.key]) for k, x in places.items() if x.key in self.tensors}
        return Inheritance(found, {name: x.numel() for name, x in network.named_parameters()})


@dataclass(frozen=True)
class Inheritance:
    """What one network gets."""

    sources: dict[str, tuple[Place, Tensor]]  # by its own names
    sizes: dict[str, int]  # of all its parameters

    @property
    def share(self) -> float:
        """Of its parameters."""
        given = (
            torch.Size(map(min, place.shape, source.shape)).numel()
            for name, (place, source) in self.sources.items()
            if name in self.sizes
        )
        return sum(given) / max(sum(self.sizes.values()), 1)

    @property
    def digest(self) -> str:
        cuts = {
            name: _cut(place, source, source.new_zeros(place.shape))
            for name, (place, source) in self.sources.items()
        }
        return hashlib.sha256(save(portable(cuts))).hexdigest()[:16]

    def give_to(self, network: nn.Module) -> None:
        """Where it is larger than the source, it keeps what it has."""
        own = network.state_dict()
        for name, (place, source) in self.sources.items():
            own[name].copy_(_cut(place, source, own[name].cpu()))


def _cut(place: Place, source: Tensor, otherwise: Tensor) -> Tensor:
    both = otherwise.new_zeros(tuple(map(max, place.extent, source.shape)))
    both[place.cut(_CPU)] = otherwise
    both[tuple(map(slice, source.shape))] = source
    return both[place.cut(_CPU)]
