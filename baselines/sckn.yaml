# The layout is unpublished. The family's default widths give the paper's counts.
name: sckn
title: Supervised convolutional kernel network
paper: polynets
layout: inferred
model: {family: sckn}
train: {label_smoothing: 0}
per_data:
  tiny-imagenet: {train: {schedule: step}}
published:
  - {data: cifar10, table: 15, accuracy: 0.895, spread: 0.002, params: 3.4M}
  - {data: cifar100, table: 15, accuracy: 0.610, spread: 0.003, params: 3.5M}
  - {data: stl10, table: 15, accuracy: 0.527, spread: 0.012, params: 3.4M}
  - {data: tiny-imagenet, table: 15, accuracy: 0.409, spread: 0.001, params: 4.2M}
