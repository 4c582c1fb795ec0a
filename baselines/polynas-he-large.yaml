# polynas-he with every pixel, in the same ring. docs/results.md has its figures.
name: polynas-he-large
title: polynas-he-large
paper: none
layout: chosen
base: polynas-he
data: {name: cifar10, val_fraction: 0.01}
model: {stem: small, blocks: [2, 2, 3]}
per_data:
  cifar10:
    train:
      epochs: 100
      small_epochs: 0
      batch_size: 512
      lr: 0.03
      weight_decay: 0.03
      label_smoothing: 0.02
      augment: [shift, flip, randaugment, erase]
