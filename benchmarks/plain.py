"""Training as a first script would write it, for the product's own to be compared with.

The same network in float32 and the default layout, fed by a DataLoader with per-image transforms.
"""

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torch.utils.data import DataLoader
from torch.utils.data import Dataset as TorchDataset
from torchvision import transforms

from polynas.api import OpenedModel
from polynas.data.dataset import Dataset
from polynas.data.source import Indices
from workers.schedule import learning_rate

_GPU_LOADERS = 4  # processes. On a CPU they would only take the trial's own core.


class _Images(TorchDataset[tuple[Tensor, int]]):
    def __init__(self, dataset: Dataset, rows: Indices, augment: tuple[str, ...]) -> None:
        self._pixels, self._labels = dataset.decoded.read(rows), dataset.decoded.labels[rows]
        preprocessing, size = dataset.preprocessing, dataset.preprocessing.crop
        steps = {
            "resized_crop": transforms.RandomResizedCrop(size),
            "crop": transforms.RandomCrop(size, padding=4),
            "flip": transforms.RandomHorizontalFlip(),
        }
        self._transform = transforms.Compose(
            [
                *(step for name, step in steps.items() if name in augment),
                *([transforms.CenterCrop(size)] if preprocessing.resize > size else []),
                transforms.ToTensor(),
                transforms.Normalize(preprocessing.mean, preprocessing.std),
            ]
        )

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        image = Image.fromarray(self._pixels[index].squeeze())
        return self._transform(image), int(self._labels[index])


class PlainTraining:
    def __init__(
        self, opened: OpenedModel, dataset: Dataset, rows: Indices, device: torch.device
    ) -> None:
        self._train, self._dataset, self._device = opened.config.train, dataset, device
        train = self._train
        torch.manual_seed(train.seed)
        torch.backends.cudnn.benchmark = True
        network = opened.config.model.build(opened.task.input_shape, len(dataset.classes))
        self._network = network.to(device)
        self._optimizer = torch.optim.SGD(
            self._network.parameters(), train.lr, train.momentum, weight_decay=train.weight_decay
        )
        loaders = _GPU_LOADERS if device.type == "cuda" else 0
        self._loader = DataLoader(
            _Images(dataset, rows, train.augment),
            train.batch_size,
            shuffle=True,
            drop_last=True,
            num_workers=loaders,
            persistent_workers=loaders > 0,
        )
        self._steps = 0

    def run_epoch(self) -> float:
        train, total = self._train, 0.0
        self._network.train()
        for images, labels in self._loader:
            rate = learning_rate(train, self._steps, len(self._loader))
            self._optimizer.param_groups[0]["lr"], self._steps = rate, self._steps + 1
            logits, labels = self._network(images.to(self._device)), labels.to(self._device)
            loss = functional.cross_entropy(logits, labels, label_smoothing=train.label_smoothing)
            self._optimizer.zero_grad()
            loss.backward()
            if train.clip_norm is not None:
                torch.nn.utils.clip_grad_norm_(self._network.parameters(), train.clip_norm)
            self._optimizer.step()
            total += loss.item()
        return total / len(self._loader)

    @torch.no_grad()
    def accuracy(self, rows: Indices) -> float:
        self._network.eval()
        loader = DataLoader(_Images(self._dataset, rows, ()), self._train.batch_size)
        answers = (self._network(x.to(self._device)).argmax(dim=1).cpu() == y for x, y in loader)
        return sum(int(each.sum()) for each in answers) / len(rows)
