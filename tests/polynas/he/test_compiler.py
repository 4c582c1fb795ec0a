"""The compiler in the clear. `test_encrypted` runs what it makes on SEAL."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import polynas
from polynas.api import open_model
from polynas.cost.trace import trace
from polynas.costing import plan_of
from polynas.he.compiler.circuit import evaluate, steps_to
from polynas.he.compiler.lowering import lower
from polynas.he.compiler.parameters import MAX_DEPTH, PLANNING, most_precise
from polynas.he.compiler.plan import Plan
from polynas.he.compiler.rotations import bushy_tree, choose_keys, key_for, rotation_tree
from polynas.he.runtime.plaintexts import DiagonalReader
from tests.polynas.he.networks import OWN, Own, random_network

CCP = {"decomposition": "ccp", "pool": "none", "widths": [8, 16]}


def checked_plan(module, shape, ring_degree=2**13, merge=True):
    """The plan, after checking its output, and each linear step's diagonals slot by slot."""
    module, image = module.double(), torch.randn(1, *shape, dtype=torch.float64)
    plan = Plan.of(
        steps_to(lower(trace(module, shape), weightless=False, merge=merge)),
        ring_degree,
    )
    values = evaluate(plan.steps, image.numpy())
    expected = module(image.clone()).detach().numpy().ravel()
    np.testing.assert_allclose(values[plan.steps[-1]].ravel(), expected, rtol=1e-7, atol=1e-8)
    for step, schedule in plan.schedules.items():
        target = plan.layouts[step]
        total = np.zeros((target.ciphertexts, target.slots))
        readers = {x: DiagonalReader(step, x, plan.layouts) for x, _ in step.multiplied}
        slots = {source: plan.layouts[source].pack(values[source]) for source in readers}
        for output, input, baby, giant in schedule.plaintexts:
            source, number = schedule.inputs[input]
            for offset in {baby, baby + schedule.partners.get(source, 0)}:
                diagonal = readers[source].values(number, output, offset, giant)
                total[output] += np.roll(np.roll(slots[source][number], -offset) * diagonal, -giant)
        for shift in schedule.folds:
            total += np.roll(total, -shift, axis=1)
        wanted = target.pack(sum(term.map(values[term.source]) for term in step.multiplied))
        np.testing.assert_allclose(total, wanted, atol=1e-9 * (1 + np.abs(wanted).max()))
    return plan


@settings(max_examples=30)
@given(
    model=st.fixed_dictionaries(
        {
            "decomposition": st.sampled_from(["ncp", "ccp", "pdc"]),
            "block_degree": st.integers(2, 3),
            "blocks": st.sampled_from([[1, 1], [2, 1], [1, 2]]),
            "widths": st.lists(st.integers(2, 6), min_size=2, max_size=2),
            "dense": st.sampled_from(["none", "previous", "stage", "all"]),
            "phi": st.sampled_from(["batch", "iternorm", "none"]),
            "pool": st.sampled_from(["avg", "none"]),
            "conv": st.sampled_from(["full", "separable"]),
            "branch": st.sampled_from(["basic", "bottleneck"]),
            "activation": st.sampled_from(["none", "poly"]),
            "stem": st.sampled_from(["small", "strided", "imagenet"]),
            "init": st.just("torch"),
        }
    ),
    size=st.sampled_from([7, 8, 10]),
    ring_degree=st.sampled_from([2**7, 2**9, 2**11]),  # from many ciphertexts to many repeats
)
def test_a_random_network_compiles_to_itself_at_the_depth_that_was_costed(model, size, ring_degree):
    network = random_network(model, (2, size, size))
    plan = checked_plan(network, (2, size, size), ring_degree)
    assert plan.depth == polynas.measure(network, (2, size, size)).he_depth


@pytest.mark.parametrize("merge", [True, False])
@pytest.mark.parametrize("family", ["squeezenet", "inception", "alexnet"])
def test_hemets_networks_compile_to_themselves(family, merge):
    network = random_network({"family": family, "width_scale": 0.02}, (3, 32, 32))
    checked_plan(network, (3, 32, 32), merge=merge)


@pytest.mark.parametrize("name", OWN)
def test_a_users_own_module_compiles_to_itself(name):
    depth, function = OWN[name]
    assert checked_plan(Own(function), (4, 6, 6), 2**9).depth == depth
    assert polynas.measure(Own(function), (4, 6, 6)).he_depth == depth


@pytest.mark.parametrize(
    ("model", "merged", "unmerged"),
    [
        ("squeezenet", 19, 31),
        ("hemet-f34", 15, 25),
        ("inceptionnet", 39, 80),
        ("hemet-i789", 33, 68),
    ],
)
def test_the_depths_of_hemets_networks(model, merged, unmerged):
    network = polynas.build_model({"base": model, "model": {"he": True, "width_scale": 0.1}})
    graph = trace(network, (3, 32, 32))
    assert (plan_of(graph).depth, plan_of(graph, merge=False).depth) == (merged, unmerged)
    assert polynas.measure(network, (3, 32, 32)).he_runnable == (merged <= MAX_DEPTH)


@pytest.mark.parametrize("more", [{}, {"phi": "iternorm"}, {"pool": "avg"}, {"alpha": None}])
def test_norms_scalars_and_pools_cost_no_level(more):
    network = random_network(CCP | {"blocks": [2, 1]} | more, (3, 8, 8))
    assert polynas.measure(network, (3, 8, 8)).he_depth == 2 * 3 + 1


@pytest.mark.parametrize("gate", [0.0, 1e-9])
def test_coefficients_near_zero_change_neither_depth_nor_result(gate):
    network = random_network(CCP | {"blocks": 1, "dense": "all", "activation": "poly"})
    depth = polynas.measure(network, (2, 4, 4)).he_depth
    for name, weight in network.named_parameters():
        if name.endswith(("alpha", "theta", ".a")):
            nn.init.constant_(weight, gate)
    assert checked_plan(network, (2, 4, 4)).depth == depth


def test_costing_counts_the_operations_of_the_real_program():
    network = random_network(CCP | {"blocks": 1, "dense": "all"}, (3, 16, 16))
    program = polynas.he.compile(network, torch.randn(4, 3, 16, 16))
    assert program.estimated_seconds == polynas.measure(network, (3, 16, 16)).he_seconds > 0


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.ReLU(), r"relu in layer '1' .* ax² \+ bx \+ c.* `he: true`"),
        (nn.MaxPool2d(2), "max_pool2d in layer '1' .* average pooling"),
        (nn.InstanceNorm2d(4), "instance_norm in layer '1' .* Use BatchNorm"),
        (nn.BatchNorm2d(4, track_running_stats=False), "running statistics"),
        (nn.Softmax(1), "after decrypting"),
        (Own(lambda m, x: x / x.mean()), "Divide by constants"),
        (Own(lambda m, x: functional.conv2d(x, x)), "two of its arguments are encrypted"),
        (Own(lambda m, x: (x, x)), "one tensor, not 2"),
    ],
)
def test_what_cannot_be_encrypted_is_named_with_its_swap(layer, message):
    network = nn.Sequential(nn.Conv2d(4, 4, 1), layer)
    with pytest.raises(polynas.InputError, match=message):
        polynas.he.compile(network, torch.randn(2, 4, 6, 6))
    costs = polynas.measure(network, (4, 6, 6))
    assert (costs.he_depth, costs.he_seconds, costs.he_runnable) == (None, None, None)


def test_an_axis_too_long_to_encrypt_is_still_measured():
    costs = polynas.measure(nn.Conv1d(1, 2, 9), (1, 160_000))
    assert (costs.flops, costs.he_depth) == (2 * 9 * 159_992, None)


def test_a_float32_module_with_loose_tensors_and_a_wrapped_output_compiles():
    module = Own(lambda m, x: {"logits": m.conv(x.float()) @ torch.eye(6)})
    assert polynas.he.compile(module, torch.randn(2, 4, 6, 6)).depth <= 2


def test_a_write_through_a_view_is_caught_and_not_miscompiled():
    def through_a_view(m, x):
        y = m.conv(x)
        y[:, 0].mul_(2)
        return y

    with pytest.raises(polynas.InputError, match="in place"):
        polynas.he.compile(Own(through_a_view), torch.randn(2, 4, 6, 6))


def test_a_network_that_is_too_deep_is_refused_and_still_estimated():
    network = random_network(CCP | {"blocks": 8, "widths": [2, 2]})
    costs = polynas.measure(network, (2, 4, 4))
    assert (costs.he_depth, costs.he_runnable) == (33, False)
    assert costs.he_seconds > 0
    with pytest.raises(polynas.InputError, match=f"needs 33 levels, and SEAL has {MAX_DEPTH}"):
        polynas.he.compile(network, torch.randn(2, 2, 4, 4))


@pytest.mark.parametrize("name", ["rpolynet18", "polynas-cifar10"])
def test_the_papers_network_and_ours_are_shallow_enough(name):
    assert open_model(name, assignments=["model.he=true"]).costs.he_runnable


def test_what_noise_would_drown_is_refused():
    def cancelling(m, x):
        return (m.conv(x) + 1e4).square() - (m.conv(x) - 1e4).square() - 4e4 * m.conv(x) + m.conv(x)

    with pytest.raises(polynas.InputError, match="too imprecise"):
        polynas.he.compile(Own(cancelling).double(), torch.randn(8, 4, 6, 6))


def test_compiling_leaves_the_module_as_it_was():
    network = random_network(CCP | {"blocks": 1}).train()
    before = {name: each.clone() for name, each in network.state_dict().items()}
    polynas.he.compile(network, np.ones((2, 2, 4, 4)))
    assert network.training
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("depth", range(MAX_DEPTH + 1))
def test_parameters_stay_within_todays_limits_for_128_bit_security(depth):
    from tenseal import sealapi

    chosen = most_precise(PLANNING.ring_for(depth), depth, ())
    assert sum(chosen.prime_bits) <= {8192: 214, 16384: 430, 32768: 868}[chosen.ring_degree]
    assert len(sealapi.CoeffModulus.Create(chosen.ring_degree, list(chosen.prime_bits))) > depth
    assert chosen.depth == depth


@pytest.mark.parametrize("grow", [rotation_tree, bushy_tree])
@given(offsets=st.sets(st.integers(-4096, 4096), max_size=20))
def test_every_rotation_is_reached_by_the_keys_that_are_chosen(grow, offsets):
    tree, reached = grow(tuple(offsets)), {0}
    keys = choose_keys({offset - parent: 1.0 + offset % 97 for offset, parent in tree}, 0.015)
    for offset, parent in tree:
        assert parent in reached
        assert (offset - parent) % key_for(offset - parent, keys) == 0
        reached.add(offset)
    assert offsets <= reached
