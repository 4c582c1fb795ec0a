# It has ReLUs, and teaches our CIFAR-10 networks. docs/results.md has its figures.
name: resnet18-teacher
title: resnet18-teacher
paper: none
layout: chosen
data: {name: cifar10, val_fraction: 0.01}
model: {family: resnet}
train:
  recipe: fast
  epochs: 50
  small_epochs: 0
  batch_size: 512
  lr: 0.035
  weight_decay: 0.03
  ema: 0
  augment: [shift, flip, randaugment, erase]
