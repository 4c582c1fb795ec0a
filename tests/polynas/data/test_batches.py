import pytest
import torch
from torch.nn import functional

from polynas.data import randaugment
from polynas.data.augment import augmented, mixed
from polynas.data.batches import Batches
from tests.helpers import load_data


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def copies(image, count=200):
    return image.to(torch.uint8)[None, :, :, None].expand(count, -1, -1, 3)


def test_each_image_gets_its_own_crop_and_flip():
    image = torch.randint(1, 256, (32, 32))
    padded = functional.pad(image, (4, 4, 4, 4)).float()
    crops = [padded[y : y + 32, x : x + 32] for y in range(9) for x in range(9)]
    possible = torch.stack(crops + [crop.flip(1) for crop in crops])
    result = augmented(copies(image), 32, ["crop", "flip"])
    assert result.is_contiguous(memory_format=torch.channels_last)
    matches = (result[:, 0, None] == possible).flatten(2).all(dim=2)
    assert matches.any(dim=1).all()
    assert matches.any(dim=0).sum() > 90
    assert 70 < matches[:, 81:].sum() < 130


def test_a_resized_crop_zooms_in_by_the_usual_amounts():
    ramp = (torch.arange(64) * 4).expand(64, 64)
    result = augmented(copies(ramp), 48, ["resized_crop"])[:, 0]
    assert result.shape == (200, 48, 48)
    assert (result.diff(dim=2) >= -1e-3).all()
    width = (result[:, 0, -1] - result[:, 0, 0]) / 252
    assert 0.22 < width.min() < 0.4
    assert width.max() > 0.95


def test_without_augmentation_the_centre_is_cropped():
    image = torch.arange(36).reshape(6, 6)
    assert torch.equal(augmented(copies(image, 1), 4, [])[0, 0], image[1:5, 1:5].float())


def test_batches_are_normalised_whole_and_reshuffled():
    dataset = load_data(name="digits")
    batches, rows = Batches(dataset, torch.device("cpu")), dataset.splits.train
    first, second = (list(batches.shuffled(rows, 100, [])) for _ in range(2))
    images = torch.cat([images for images, _ in first])
    assert images.shape == (1200, 1, 8, 8)
    assert (images.mean().item(), images.std().item()) == pytest.approx((0, 1), abs=0.02)
    assert not torch.equal(first[0][1], second[0][1])
    labels = torch.cat([labels for _, labels in batches.in_order(rows, 100)])
    assert labels.tolist() == dataset.decoded.labels[rows].tolist()


def noise(count=400, side=16):
    torch.manual_seed(0)
    return torch.randint(256, (count, side, side, 3), dtype=torch.uint8)


def test_a_shift_repeats_the_edge():
    pixels = noise(1, 32).expand(500, -1, -1, -1)
    padded = functional.pad(augmented(pixels[:1], 32, ()), (2, 2, 2, 2), mode="replicate")
    windows = padded[0].unfold(1, 32, 1).unfold(2, 32, 1).permute(1, 2, 0, 3, 4).flatten(0, 1)
    assert torch.equal(augmented(pixels, 32, ["shift"]).unique(dim=0), windows.unique(dim=0))


def test_erasing_takes_one_rectangle_from_a_quarter_of_the_images():
    torch.manual_seed(0)
    erased = augmented(torch.zeros(800, 32, 32, 3, dtype=torch.uint8), 32, ["erase"]).any(dim=1)
    areas = erased.sum(dim=(1, 2))
    assert torch.equal(areas, erased.any(dim=1).sum(dim=1) * erased.any(dim=2).sum(dim=1))
    assert 0.2 < (areas > 0).float().mean() < 0.3
    assert areas.max() < 0.4 * 32 * 32


@pytest.mark.parametrize("channels", [1, 3])
def test_randaugment_treats_each_image_in_its_own_way(channels):
    images = augmented(noise(1)[..., :channels].expand(200, -1, -1, -1), 16, ["randaugment"])
    assert 0 <= images.min() < images.max() <= 255
    assert len(images.unique(dim=0)) > 40  # pairs of operations, each at one strength


@pytest.mark.parametrize("mix", ["mixup", "cutmix"])
def test_a_mixed_label_has_each_class_in_the_share_that_the_image_has(mix):
    torch.manual_seed(0)
    labels = torch.arange(60) % 3
    plain = functional.one_hot(labels).float()[..., None, None].repeat(1, 1, 8, 8)
    images, targets = mixed(plain, labels, 3, [mix])
    torch.testing.assert_close(targets, images.mean(dim=(2, 3)))
    assert len(targets.unique(dim=0)) > 15
    assert (len(images.unique()) == 2) == (mix == "cutmix")


def test_alternate_flips_show_each_image_both_ways_in_two_epochs():
    dataset = load_data(name="digits")
    batches, rows = Batches(dataset, torch.device("cpu")), dataset.splits.train[:50]
    plain, _ = next(batches.in_order(rows, 50))
    seen = torch.cat([next(batches.shuffled(rows, 50, ["flip"], turn=x))[0] for x in (3, 4)])
    assert torch.equal(seen.unique(dim=0), torch.cat([plain, plain.flip(3)]).unique(dim=0))


@pytest.mark.parametrize("strength", [-0.8, 0.93])
def test_randaugment_sharpens_and_moves_as_torchvision_does(strength):
    from torchvision.transforms.v2 import functional as ops

    images = noise(4).permute(0, 3, 1, 2)
    shift, shear = 0.45 * images.shape[2] * strength, 17 * strength

    def moved(angle=0, by=(0, 0), shear=(0, 0)):
        return ops.affine(images, angle, by, 1, shear, ops.InterpolationMode.BILINEAR, 128)

    expected = [
        ops.adjust_sharpness(images, 1 + 0.9 * strength),
        moved(angle=30 * strength),
        *(moved(shear=each) for each in ([shear, 0], [0, shear])),
        *(moved(by=each) for each in ([shift, 0], [0, shift])),
    ]
    for ours, theirs in zip(randaugment._operations()[-6:], expected, strict=True):
        torch.testing.assert_close(ours(images, strength), theirs, rtol=0, atol=1)
