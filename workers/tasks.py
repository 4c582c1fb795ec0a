"""What the training loop is asked to do: how the weights start, and the loss of a batch."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from polynas.config.resolve import Config
from polynas.transfer import Pretrained


class Classification:
    """Cross-entropy, from the family's own start or from `pretrained` weights."""

    def __init__(self, config: Config, pretrained: Pretrained | None = None) -> None:
        self._config, self._pretrained = config, pretrained

    @property
    def identity(self) -> str:
        """What tells it from another task with the same config."""
        return "" if self._pretrained is None else f"-{self._pretrained.digest}"

    def start(self, network: nn.Module, first_images: Callable[[], Tensor]) -> None:
        self._config.model.start_from(network, first_images)
        if self._pretrained is not None:
            network.load_state_dict(self._pretrained.weights, strict=False)

    def loss(self, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        """The mean over a batch. Mixed images have a row of probabilities for a label."""
        smoothing = self._config.train.label_smoothing
        return functional.cross_entropy(logits, labels, label_smoothing=smoothing)
