"""`decomposition: package.module:Class`: a user's own block, in the place of one of ours."""

from typing import Annotated, Any

from pydantic import ConfigDict
from torch import Tensor, nn

from polynas.config.values import Section
from polynas.errors import CombinationError, ConfigError
from polynas.models.blocks import Block, BlockPlan, CCPTerm
from polynas.models.imported import fault, import_path, imported, require_call_fits
from polynas.models.layers import make_activation

_AT = ("model", "decomposition")


class BlockSpec:
    """What a block of your own is told. Its layers follow the keys of the stage that it is in."""

    def __init__(self, plan: BlockPlan) -> None:
        self._plan = plan
        self._made: list[nn.Module] = []

    @property
    def inputs(self) -> int:
        """The channels of x."""
        return self._plan.inputs

    @property
    def width(self) -> int:
        """The channels of z, and of both results."""
        return self._plan.width

    @property
    def stride(self) -> int:
        """From x to z: 2 in a block that halves the image, and otherwise 1."""
        return self._plan.stride

    def conv(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        """A padded convolution with no bias, which is full or separable as `conv` says."""
        self._made.append(self._plan.conv(inputs, outputs, kernel, stride))
        return self._made[-1]

    def phi(self, channels: int) -> nn.Module:
        """The stage's Φ, and then the network's `activation`, if it has one."""
        activation = make_activation(self._plan.config.activation)
        self._made.append(nn.Sequential(self._plan.phi(channels), activation))
        return self._made[-1]


class NamedBlock(Section):
    """Every key but `block` goes to the class, whose signature says which are known."""

    model_config = ConfigDict(extra="allow")

    block: Annotated[str, import_path("Class")]

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    def __str__(self) -> str:
        options = " ".join(f"{key}={value}" for key, value in self.options.items())
        return self.block.partition(":")[2] + (f"({options})" if options else "")

    def broke_contract(self, how: str) -> ConfigError:
        return ConfigError(_AT, f"{self.block} {how}.")

    def make(self, spec: BlockSpec) -> nn.Module:
        kind = imported(self.block, "class", _AT)
        require_call_fits(kind, self.block, ("spec",), self.options, _AT, _AT)
        try:
            made = kind(spec, **self.options)
        except ValueError as error:
            # This is how a block turns down a draw.
            raise CombinationError(_AT, f"{self.block} refused its keys: {error}") from error
        except Exception as error:
            raise self.broke_contract(f"raised {fault(error, self.block)}") from error
        if not isinstance(made, nn.Module):
            raise self.broke_contract("is not a torch.nn.Module")
        if any(map(nn.parameter.is_lazy, made.parameters())):
            raise self.broke_contract("uses a lazy layer. Take its size from spec instead")
        return made


class UsersBlock(Block):
    """The user gives the linear part and the product. All else is as in a CCP block."""

    def __init__(self, plan: BlockPlan, named: NamedBlock) -> None:
        super().__init__(plan, [CCPTerm(plan) for _ in range(plan.degree - 2)])
        self.plan, self.named, self._spec = plan, named, BlockSpec(plan)
        self.own = named.make(self._spec)

    def users_layers(self) -> set[nn.Module]:
        """Those that are not of our making."""
        ours = (each for made in self._spec._made for each in made.modules())
        return set(self.own.modules()).difference(ours)

    def first_terms(self, x: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        results = self.own(x, z)
        is_pair = isinstance(results, tuple | list) and len(results) == 2
        if not (is_pair and all(isinstance(each, Tensor) for each in results)):
            raise self.named.broke_contract(
                "must return two tensors from forward(x, z), its linear part and its product, "
                f"not {_described(results)}"
            )
        for role, result in zip(("linear part", "product"), results, strict=True):
            if result.shape != z.shape:
                raise self.named.broke_contract(
                    f"gave a {role} of shape {tuple(result.shape)} for an x of {tuple(x.shape)}. "
                    f"It must have the shape of z, {tuple(z.shape)}: see spec.width and spec.stride"
                )
        return results[0], results[1]


def _described(value: object) -> str:
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_described, value))})"
    return "a tensor" if isinstance(value, Tensor) else type(value).__name__
