import pytest
import torch
from torch.nn import functional

from polynas.data.augment import augmented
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
