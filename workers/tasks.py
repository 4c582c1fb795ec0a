"""What the training loop is asked to do: how the weights start, and the loss of a batch."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from polynas.config.families import ModelConfig
from polynas.config.resolve import Config
from polynas.data.batches import Batches
from polynas.sharing.weights import SharedWeights
from workers.speed.layout import make_safe_for_channels_last
from workers.weight_roles import Role, weight_roles


class Classification:
    """Cross-entropy, from the family's own start or from the weights `start`."""

    uses_every_weight = True  # at every step

    def __init__(
        self, config: Config, batches: Batches, start: SharedWeights | None = None
    ) -> None:
        self._config, self._start, self._device = config, start, batches.device
        self._shape, self._classes = batches.dataset.input_shape, batches.dataset.classes

    @property
    def identity(self) -> str:
        """What tells it from another task with the same config."""
        if self._start is None:
            return ""
        return f"-{self._start.for_network(self._config.model, self._shape, self._classes).digest}"

    def build(self) -> nn.Module:
        network = self._config.model.build(self._shape, len(self._classes)).to(self._device)
        make_safe_for_channels_last(network)
        return network

    def roles(self, network: nn.Module) -> dict[Tensor, Role]:
        return weight_roles(network, self._shape)

    def start(self, network: nn.Module, first_images: Callable[[], Tensor]) -> None:
        self._config.model.start_from(network, first_images)
        self._inherit(network, self._config.model)

    def advance(self, share: float) -> None:
        """Before each step, with the share of the training that is done."""

    def loss(self, logits: Tensor, images: Tensor, labels: Tensor) -> Tensor:
        """The mean over a batch. Mixed images have a row of probabilities for a label."""
        smoothing = self._config.train.label_smoothing
        return functional.cross_entropy(logits, labels, label_smoothing=smoothing)

    def _inherit(self, network: nn.Module, model: ModelConfig) -> None:
        if self._start is not None:
            self._start.for_network(model, self._shape, self._classes).give_to(network)
