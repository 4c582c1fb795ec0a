import pytest
import torch
from torch import nn

import polynas
from polynas.gradcam import explain
from tests.polynas.models.test_families import NARROW


def test_the_heat_lies_on_the_evidence_for_the_class():
    # Each class's logit is the mean of its own channel.
    network = nn.Sequential(nn.Identity(), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    image = torch.zeros(2, 4, 4)
    image[0, 0, 0], image[1, 3, 2] = 1, 5
    assert explain(network, image).label == 1
    torch.testing.assert_close(explain(network, image).heat, image[1] / 5)
    torch.testing.assert_close(explain(network, image, label=0).heat, image[0])


@pytest.mark.parametrize("family", [name for name in NARROW if name != "head"])
def test_every_family_on_pictures_has_a_map(family):
    network = polynas.build_model({"model": NARROW[family][0]}).eval()
    found = explain(network, torch.randn(3, 32, 32))
    assert found.heat.shape == (32, 32)
    assert 0 <= found.heat.min() <= found.heat.max() <= 1
    assert "stem" not in found.layer
