"""Π-Nets, PDC, their regularised (R-) and dense (D-) forms, and R-PolyNeXt.

Chrysos, Wang, Deng and Cevher, "Regularization of polynomial networks for image recognition",
CVPR 2023. The authors' dense networks also hold dense layers in the first block, which nothing
uses; we leave those out. See blocks.py for what else is ours.
"""

from torch import Tensor, nn

from polynas.config.families.polynet import PolyNetConfig
from polynas.models.blocks import BlockSpec, make_block
from polynas.models.layers import DropBlock, make_pool
from polynas.models.staged import StagedNetwork

_STAGES_WITH_DROPBLOCK = 2


class PolyNet(StagedNetwork):
    def __init__(self, config: PolyNetConfig, channels: int, classes: int) -> None:
        super().__init__(config, channels)
        self.blocks = nn.ModuleList()
        self.regularizers = nn.ModuleDict()  # by the index of the block that they follow
        self.reach: list[int] = []  # how many earlier products each block sees

        inputs, rank = config.stem_width, 0
        for stage, count in enumerate(config.blocks):
            for position in range(count):
                earlier = len(self.blocks)
                reach = {"none": 0, "previous": min(earlier, 1), "stage": position, "all": earlier}
                self.reach.append(reach[config.dense])
                stride = 2 if stage > 0 and position == 0 else 1
                spec = BlockSpec(config, stage, inputs, stride, rank if self.reach[-1] else 0)
                self.blocks.append(make_block(spec))
                inputs, rank = spec.width, spec.rank
            if stage < len(config.blocks) - 1:
                self.regularizers[str(len(self.blocks) - 1)] = make_regularizer(
                    stage, config.pool, config.dropblock, config.dropblock_size
                )
        self.head = nn.Linear(inputs, classes)

    def stages(self, x: Tensor) -> Tensor:
        kept: list[Tensor] = []
        for index, (block, reach) in enumerate(zip(self.blocks, self.reach, strict=True)):
            x, kept = block(x, kept[:reach])
            if str(index) in self.regularizers:
                x = self.regularizers[str(index)](x)
        return x


def make_regularizer(stage: int, pool: str, dropblock: float, dropblock_size: int) -> nn.Module:
    """What follows a stage that is not the last."""
    layers = nn.Sequential(make_pool(pool, stride=1))
    if stage < _STAGES_WITH_DROPBLOCK and dropblock > 0:
        layers.append(DropBlock(dropblock, dropblock_size))
    return layers
