# The polynext family's defaults are this network. Its authors also give 98.1% on SVHN.
name: cpolynext-lr
title: CPolyNeXt-LR
paper: polynext
layout: published
model: {family: polynext}
train:
  epochs: 300
  batch_size: 96
  optimizer: adamw
  lr: 0.001
  weight_decay: 0.05
  schedule: cosine
  clip_norm: 5
  label_smoothing: 0.1
  augment: [resized_crop, randaugment, flip, erase, mixup, cutmix]
published:
  - {data: cifar10, source: "the README of PolyNeXt's release", accuracy: 0.971}
  - {data: tiny-imagenet, source: "the README of PolyNeXt's release", accuracy: 0.740}
counted:
  cifar10: {params: 5_460_322, flops: 704_697_984}
  tiny-imagenet: {params: 5_569_952, flops: 2_818_884_096}
