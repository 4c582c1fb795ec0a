import pytest

from polynas import InputError
from polynas.api import open_model
from tests.helpers import image_folder, write


def config(model=None, data="cifar10", **train):
    return open_model({"model": model or {}, "train": train}, data).config


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"he": True}, {"phi": "batch", "pool": "avg"}),
        ({"he": True, "activation": "relu"}, {"he": True, "activation": "poly"}),
        ({"width_scale": 0.25}, {"widths": [16, 32, 64, 128]}),
        ({"width_scale": 0.251}, {"width_scale": 0.25}),
        ({"blocks": [1, 0, 2, 0]}, {"blocks": [1, 2], "widths": [64, 256]}),
        ({"ranks": 8}, {}),
        ({"phi": "batch", "ibn_ratio": 0.3}, {"ibn_ratio": 0}),
        ({"dropblock": 0, "dropblock_size": 3}, {"dropblock": 0}),
        ({"dropblock": 0.1 + 0.2}, {"dropblock": 0.3}),
        ({"blocks": 1, "dense": "stage"}, {"blocks": 1}),
        ({"widths": 32}, {"widths": [32, 32, 32, 32]}),
        ({"pool": None, "dense": "off", "phi": "IBN"}, {"pool": "none", "phi": ["ibn"] * 4}),
        ({"alpha": "None", "blocks": "2", "he": "no"}, {"alpha": None}),
    ],
)
def test_two_spellings_of_a_network_are_one_trial(one, other):
    assert config(one).identity == config(other).identity


def test_real_differences_are_kept():
    variants = [config(), config({"dense": "stage"}), config(seed=1), config({"alpha": "none"})]
    assert len({each.identity for each in variants}) == len(variants)


def test_canonical_form_is_a_fixed_point():
    first = config({"he": True, "width_scale": 0.3, "decomposition": "pdc", "ranks": 40})
    assert open_model(first.to_tree()).config == first


def test_later_wins_from_recipe_to_flags():
    def smoothing(tree, *flags):
        return open_model(tree, "cifar100", flags).config.train.label_smoothing

    written = {"base": "pinet18", "train": {"label_smoothing": 0.2}}
    assert smoothing({"model": {}}) == 0.4
    assert smoothing({"base": "pinet18"}) == smoothing({"model": {"base": "pinet18"}}) == 0
    assert smoothing(written) == 0.2
    assert smoothing(written, "train.label_smoothing=0.3") == 0.3


@pytest.mark.parametrize(
    ("data", "epochs", "batch", "decay", "schedule", "smoothing", "augment"),
    [
        ("CIFAR-10", 120, 128, 5e-4, "step", 0.1, ("crop", "flip")),
        ("cifar100", 120, 128, 5e-4, "step", 0.4, ("crop", "flip")),
        ("STL-10", 120, 128, 5e-4, "step", 0.1, ("crop", "flip")),
        ("Tiny ImageNet", 120, 64, 5e-4, "exponential", 0.6, ("flip", "resized_crop")),
        ("imagenet", 100, 256, 1e-4, "step", 0.1, ("flip", "resized_crop")),
        ("flowers102", 120, 64, 5e-4, "step", 0.4, ("flip", "resized_crop")),
        ("speech_commands", 120, 128, 5e-4, "step", 0.1, ()),
    ],
)
def test_the_papers_recipes(data, epochs, batch, decay, schedule, smoothing, augment):
    train = open_model("rpolynet18", data).config.train
    assert (train.optimizer, train.lr, train.momentum, train.clip_norm) == ("sgd", 0.1, 0.9, None)
    assert (train.epochs, train.batch_size, train.weight_decay) == (epochs, batch, decay)
    assert (train.schedule, train.label_smoothing, train.augment) == (schedule, smoothing, augment)


@pytest.mark.parametrize("data", ["digits", "mnist", "speech-commands"])
def test_digits_and_audio_are_never_flipped(data):
    assert config(data=data, augment=["flip", "crop"]).train.augment == ("crop",)


def test_adamw_has_its_own_default_rate():
    assert config(optimizer="AdamW").train.lr == 0.003
    assert config(optimizer="adamw", lr=0.1).train.lr == 0.1


def test_a_data_path_is_relative_to_its_file_and_a_flag_to_the_current_folder(tmp_path):
    image_folder("project/my data")
    image_folder("other", classes="abc")
    file = write("project/a.yaml", "base: pinet18\ndata: {name: cifar100, path: my data}")
    assert open_model(file).config.data.path == tmp_path / "project/my data"
    replaced = open_model(file, "other")
    assert (replaced.config.data.name, replaced.task.facts.classes) == (None, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model:\n  widhts: [8]", r"a.yaml:2: model.widhts: unknown key. Did you mean 'widths'"),
        ("model:\n  phi:\n    - ibn\n    - bach", r"a.yaml:4: model.phi.1: should be 'ibn'"),
        ("model: {phi: bach}", r"model.phi: should be"),
        ("model: {blocks: [1, 1]}", "has 2 values, but widths has 4"),
        ("model: {blocks: 0}", "every stage is empty"),
        ("model: {blocks: true}", "expected a number"),
        ("model: {family: resnett}", "Did you mean 'resnet'"),
        ("model: {widths: 65536, blocks: 100}", "the limit is 2,000,000,000"),
        ("model: {family: squeezenet}\ndata: digits", "Set data.image_size to 32"),
        ("model: {family: inception, swap: [true, false]}", "has 9 modules"),
        ("model: {phi: ibn}\ndata: digits", "too deep for 8×8"),
        ("model: {}\ntrain:\n  lr: 0,1", r"a.yaml:3: train.lr: .*point"),
        ("model: {}\ntrain: {lr: [0.1, 0.2]}", r"write \{values"),
        ("model: {}\ntrain: {lr: .nan}", "finite"),
        ("model: {}\ntrain: {lr: {min: 1, max: 2}}", "belongs in a search space"),
        ("model: {}\ndata: {name: cifar11}", "unknown data set"),
        ("model: {}\nepochs: 1", "Did you mean 'train.epochs'"),
        ("model: 3", "expected keys and values"),
        ("base: rpolynet81", "Did you mean 'rpolynet18'"),
        ("train: {epochs: 1}", "give a 'model' section"),
    ],
)
def test_a_bad_config_names_line_and_cause(text, message):
    with pytest.raises(InputError, match=message):
        open_model(write("a.yaml", text))
