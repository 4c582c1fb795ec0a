"""A compiled model, and its folder: `program.safetensors` for the server, and `client.json`."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from polynas.container import Container
from polynas.errors import InputError
from polynas.files import make_folder, write_bytes
from polynas.he.backbone import ClientBackbone
from polynas.he.compiler.circuit import Input, Linear, Product, Step, Term
from polynas.he.compiler.diagonals import Schedule, schedules_of
from polynas.he.compiler.maps import IDENTITY, Map, Scale, Stencil
from polynas.he.compiler.parameters import Planning
from polynas.he.compiler.plan import Plan
from polynas.he.interface import CLIENT_FILE, Interface, layout_from
from polynas.he.timing import operation_costs, seal_costs
from polynas.he.upgrades import upgraded_program

PROGRAM_FILE, _BATCH_FILE = "program.safetensors", "batch-program.safetensors"

_STENCIL_ARRAYS = ("channels", "rows", "cols", "kernel")


class Program:
    """What `polynas.he.compile` gives. It holds the weights, so it stays with the server."""

    def __init__(
        self,
        plans: Sequence[tuple[Plan, Container]],
        interface: Interface,
        backbone: ClientBackbone | None,
    ) -> None:
        """The plan for one input comes first, and then any for a batch."""
        self._plans, self._stored = [plan for plan, _ in plans], [each for _, each in plans]
        self._plan = self._plans[0]
        self._interface, self._backbone = interface, backbone

    @property
    def depth(self) -> int:
        return self._plan.depth

    @property
    def ring_degree(self) -> int:
        return self._interface.parameters.ring_degree

    @property
    def modulus_bits(self) -> int:
        return sum(self._interface.parameters.prime_bits)

    @property
    def largest_output(self) -> float:
        """An input that gives more than this cannot be decrypted."""
        return self._interface.parameters.largest_result * self._interface.output.unit

    @property
    def estimated_seconds(self) -> float:
        """For one input, on one core."""
        costs = operation_costs() if self._interface.parameters.fits_the_kernels else seal_costs()
        return costs.seconds_for(self._plan)

    def save(self, folder: str | Path) -> None:
        folder = Path(folder).expanduser()
        make_folder(folder)
        if (folder / CLIENT_FILE).exists() and Interface.read(folder) != self._interface:
            raise InputError(
                f"{folder} holds another compiled model, whose clients' keys would be no good for "
                "this one. Choose another folder, or remove all of it but any tokens.json."
            )
        for name, stored in zip((PROGRAM_FILE, _BATCH_FILE), self._stored, strict=False):
            write_bytes(folder / name, stored.to_bytes())
        if self._backbone is not None:
            self._backbone.save(folder)
        self._interface.save(folder)

    @classmethod
    def load(cls, folder: str | Path) -> "Program":
        folder = Path(folder).expanduser()
        if not (folder / PROGRAM_FILE).is_file():
            raise InputError(f"{folder} is not a compiled model: it has no {PROGRAM_FILE}.")
        interface = Interface.read(folder)

        def read(
            name: str, digest: str, keys: tuple[int, ...], lanes: int
        ) -> tuple[Plan, Container]:
            if (container := Container.read(folder / name, "program")).digest() != digest:
                raise InputError(f"{folder / CLIENT_FILE} belongs to another compiled model.")
            return _plan_in(container, interface, keys, lanes), container

        plans = [read(PROGRAM_FILE, interface.program_sha256, interface.rotations, 1)]
        if batch := interface.batching:
            plans.append(read(_BATCH_FILE, batch.program_sha256, batch.rotations, batch.lanes))
        return cls(plans, interface, ClientBackbone.read(folder, interface.backbone_sha256))


def container_of(plan: Plan) -> Container:
    numbers = {step: number for number, step in enumerate(plan.steps)}
    arrays: dict[str, NDArray[Any]] = {}
    for step, number in numbers.items():
        if isinstance(step, Linear):
            arrays[f"{number}.bias"] = step.bias
            for place, term in enumerate(step.terms):
                for name in ("factors", *_STENCIL_ARRAYS):
                    if (array := getattr(term.map, name, None)) is not None:
                        arrays[f"{number}.{place}.{name}"] = array
    steps = [
        {
            "kind": type(step).__name__.lower(),
            "depth": step.depth,
            "sources": [numbers[source] for source in step.sources],
            "layout": dataclasses.asdict(plan.layouts[step]),
        }
        for step in plan.steps
    ]
    schedules = {}
    for step, each in plan.schedules.items():
        arrays[f"{numbers[step]}.plaintexts"] = each.plaintexts
        schedules[str(numbers[step])] = {
            "inputs": [(numbers[source], place) for source, place in each.inputs],
            "partners": [(numbers[source], shift) for source, shift in each.partners.items()],
            "baby_trees": list(each.baby_trees.items()),
            "giant_trees": each.giant_trees,
            "folds": each.folds,
        }
    header = {"steps": steps, "schedules": schedules, "planning": dataclasses.asdict(plan.planning)}
    return Container("program", header, arrays)


def _plan_in(container: Container, interface: Interface, keys: tuple[int, ...], lanes: int) -> Plan:
    def map_at(prefix: str) -> Map:
        if f"{prefix}.kernel" in container.arrays:
            channels, rows, cols, kernel = (
                container.arrays[f"{prefix}.{x}"] for x in _STENCIL_ARRAYS
            )
            return Stencil(channels, rows, cols, kernel, is_weighted=True)
        factors = container.arrays.get(f"{prefix}.factors")
        return IDENTITY if factors is None else Scale(factors)

    def schedule_from(number: str, tree: dict[str, Any]) -> Schedule:
        return Schedule(
            [(steps[source], place) for source, place in tree["inputs"]],
            {steps[source]: shift for source, shift in tree["partners"]},
            container.arrays[f"{number}.plaintexts"],
            {place: tuple(map(tuple, links)) for place, links in tree["baby_trees"]},
            [tuple(map(tuple, links)) for links in tree["giant_trees"]],
            tree["folds"],
        )

    header = upgraded_program(container.header, interface.parameters.result_primes)
    steps: list[Step] = []
    layouts = [layout_from(each["layout"]) for each in header["steps"]]
    for number, (written, layout) in enumerate(zip(header["steps"], layouts, strict=True)):
        sources, depth = [steps[each] for each in written["sources"]], written["depth"]
        if written["kind"] == "linear":
            terms = [Term(x, map_at(f"{number}.{place}")) for place, x in enumerate(sources)]
            steps.append(Linear(layout.shape, depth, terms, container.arrays[f"{number}.bias"]))
        else:
            steps.append(Product(layout.shape, depth, sources) if sources else Input(layout.shape))
    by_step = dict(zip(steps, layouts, strict=True))
    planning, stored = Planning.from_tree(header["planning"]), header["schedules"]
    if stored is None:
        schedules = schedules_of(steps, by_step, hoists=planning.hoists)
    else:
        schedules = {steps[int(n)]: schedule_from(n, tree) for n, tree in stored.items()}
    return Plan(steps, by_step, schedules, planning, keys, lanes)
