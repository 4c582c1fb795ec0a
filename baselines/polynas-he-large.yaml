# polynas-he with every pixel, in the same ring. docs/results.md has its figures.
name: polynas-he-large
title: polynas-he-large
paper: none
layout: chosen
base: polynas-he
data: {name: cifar10, val_fraction: 0.02}
model: {stem: small, blocks: [2, 2, 3]}
per_data:
  cifar10:
    train: {epochs: 40, small_epochs: 14, lr: 0.02, weight_decay: 0.03, augment: [shift, flip, erase]}
