"""Each epoch has its own seed, so a resumed training draws what it would have drawn."""

import numpy as np
import torch

from polynas.config.train import TrainConfig


def seed_epoch(train: TrainConfig, epoch: int, *rank: int) -> None:
    sequence = np.random.SeedSequence([train.seed, epoch, *rank])
    torch.manual_seed(int(sequence.generate_state(1)[0]))
