"""Π-Nets, PDC, their regularised (R-) and dense (D-) forms, and R-PolyNeXt.

Chrysos, Wang, Deng and Cevher, "Regularization of polynomial networks for image recognition",
CVPR 2023. The authors' dense networks also hold dense layers in the first block, which nothing
uses; we leave those out. See blocks.py for what else is ours.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, WithJsonSchema
from torch import Tensor, nn

from polynas.config.families import InputShape
from polynas.config.values import Count, Integer, Number, OneOrMore, OrNone, Share, Word, as_word
from polynas.errors import CombinationError, suggest
from polynas.models.blocks import BLOCKS, Block, BlockPlan
from polynas.models.layers import DropBlock, make_pool, swapped_for_he
from polynas.models.residual import ResidualConfig, ResidualNetwork
from polynas.models.stages import Width, after_stride, in_brief, map_sizes, scaled
from polynas.models.users_block import NamedBlock, UsersBlock

_STAGES_WITH_DROPBLOCK = 2


def _as_decomposition(value: Any) -> str | NamedBlock:
    if isinstance(value, dict):
        return NamedBlock.parse(value)
    if isinstance(value, str) and ":" in value:
        return NamedBlock.parse({"block": value.strip()})
    if (name := str(as_word(value))) not in BLOCKS:
        raise ValueError(
            f"unknown block {value!r}. {suggest(name, BLOCKS)} "
            "A block of your own is written package.module:Class"
        )
    return name


Decomposition = Annotated[
    str | NamedBlock,
    BeforeValidator(_as_decomposition),
    WithJsonSchema(
        {
            "anyOf": [
                {"type": "string", "enum": list(BLOCKS)},
                {"type": "string", "pattern": ":"},
                {"type": "object", "required": ["block"]},
            ]
        }
    ),
]


class PolyNetConfig(ResidualConfig):
    """The defaults are R-PolyNets-18."""

    family: Literal["polynet"] = "polynet"
    decomposition: OneOrMore[Decomposition] = ("ncp",)
    block_degree: OneOrMore[Annotated[Integer, Field(ge=2, le=4)]] = (2,)
    ranks: OneOrMore[Width] = ()
    phi: OneOrMore[Word[Literal["ibn", "batch", "instance", "iternorm", "none"]]] = ()
    ibn_ratio: Annotated[Number, Field(ge=0, le=1)] = 0.8
    dropblock: Share = 0.1
    dropblock_size: Count = 7
    dense: Word[Literal["none", "previous", "stage", "all"]] = "none"
    alpha: OrNone[Number] = 0.0
    init: Word[Literal["wide", "torch"]] = "wide"
    mix_layers: Annotated[Count, Field(le=8)] = 1
    conv: Word[Literal["full", "separable"]] = "full"

    def canonical(self, shape: InputShape) -> Self:
        config = super().canonical(shape)
        phi = config.phi or ("ibn",) * (len(config.widths) - 1) + ("batch",)
        ranks = config.widths
        if config.ranks:
            stages = zip(config.decomposition, config.ranks, config.widths, strict=True)
            ranks = tuple(
                scaled(rank, self.width_scale) if _kind_of(decomposition).HAS_RANK else width
                for decomposition, rank, width in stages
            )
        ibn = {0.0: "batch", 1.0: "instance"}.get(self.ibn_ratio, "ibn")
        kinds = (ibn if kind == "ibn" else kind for kind in phi)
        config = config.changed(
            phi=tuple(map(swapped_for_he, kinds) if self.he else kinds), ranks=ranks
        )
        last_size = map_sizes(shape, len(config.widths), config.stem_stride)[-1]
        if last_size == 1 and config.phi[-1] in ("ibn", "instance"):
            raise CombinationError(
                ("model", "phi"),
                f"the network is too deep for {shape.height}×{shape.width} images: its last stage "
                f"has one pixel, which '{config.phi[-1]}' cannot normalise. "
                "Use 'batch' there, fewer stages or a larger data.image_size.",
            )
        return config._without_idle_keys()

    def _without_idle_keys(self) -> Self:
        has_one_stage = len(self.widths) == 1
        blocks_in_reach = max(self.blocks) if self.dense == "stage" else sum(self.blocks)
        is_idle = {
            "ibn_ratio": "ibn" not in self.phi,
            "mix_layers": not any(_kind_of(each).MIX_KERNEL for each in self.decomposition),
            "dense": blocks_in_reach == 1,
            "pool": has_one_stage and self.stem != "imagenet",
            "dropblock": has_one_stage,
            "dropblock_size": has_one_stage or self.dropblock == 0,
        }
        return self.with_defaults(*(key for key, idle in is_idle.items() if idle))

    def build(self, shape: InputShape, classes: int) -> nn.Module:
        return PolyNet(self, shape, classes)

    def make_block(self, stage: int, inputs: InputShape, stride: int, kept_channels: int) -> Block:
        plan = BlockPlan(
            config=self,
            inputs=inputs.channels,
            size=(inputs.height, inputs.width),
            width=self.widths[stage],
            rank=self.ranks[stage],
            stride=stride,
            degree=self.block_degree[stage],
            kept_channels=kept_channels,
            phi_kind=self.phi[stage],
            ibn_ratio=self.ibn_ratio,
            alpha=self.alpha,
            mix_layers=self.mix_layers,
            is_separable=self.conv == "separable",
            starts_wide=self.init == "wide",
        )
        kind = self.decomposition[stage]
        return BLOCKS[kind](plan) if isinstance(kind, str) else UsersBlock(plan, kind)

    @property
    def users_code(self) -> tuple[str, ...]:
        return tuple({x.block: None for x in self.decomposition if isinstance(x, NamedBlock)})

    def summary(self) -> str:
        words = [in_brief(self.decomposition), self.layout()]
        if set(self.block_degree) != {2}:
            words.append(f"degree {in_brief(self.block_degree)}")
        if self.dense != "none":
            words.append(f"dense {self.dense}")
        if self.conv != "full":
            words.append(self.conv)
        if self.activation != "none":
            words.append(self.activation)
        return ", ".join(words)


class PolyNet(ResidualNetwork):
    def __init__(self, config: PolyNetConfig, shape: InputShape, classes: int) -> None:
        super().__init__(config, shape.channels)
        self.blocks = nn.ModuleList()
        self.regularizers = nn.ModuleDict()  # by the index of the block that they follow
        self.reach: list[int] = []  # how many earlier products each block sees

        inputs, rank = after_stride(shape, config.stem_stride, config.stem_width), 0
        for stage, count in enumerate(config.blocks):
            for position in range(count):
                earlier = len(self.blocks)
                reach = {"none": 0, "previous": min(earlier, 1), "stage": position, "all": earlier}
                self.reach.append(reach[config.dense])
                stride = 2 if stage > 0 and position == 0 else 1
                kept_channels = rank if self.reach[-1] else 0
                self.blocks.append(config.make_block(stage, inputs, stride, kept_channels))
                inputs = after_stride(inputs, stride, config.widths[stage])
                rank = config.ranks[stage]
            if stage < len(config.blocks) - 1:
                self.regularizers[str(len(self.blocks) - 1)] = make_regularizer(
                    stage, config.pool, config.dropblock, config.dropblock_size
                )
        self.head = nn.Linear(inputs.channels, classes)

    def stages(self, x: Tensor) -> Tensor:
        kept: list[Tensor] = []
        for index, (block, reach) in enumerate(zip(self.blocks, self.reach, strict=True)):
            x, kept = block(x, kept[:reach])
            if str(index) in self.regularizers:
                x = self.regularizers[str(index)](x)
        return x


def _kind_of(decomposition: str | NamedBlock) -> type[Block]:
    return BLOCKS[decomposition] if isinstance(decomposition, str) else UsersBlock


def make_regularizer(stage: int, pool: str, dropblock: float, dropblock_size: int) -> nn.Module:
    """What follows a stage that is not the last."""
    layers = nn.Sequential(make_pool(pool, stride=1))
    if stage < _STAGES_WITH_DROPBLOCK and dropblock > 0:
        layers.append(DropBlock(dropblock, dropblock_size))
    return layers
