name: dpolynet18-noreg
title: D-PolyNets-18 without IBN and label smoothing
paper: polynets
layout: published
base: dpolynet18
model: {phi: batch}
train: {label_smoothing: 0}
published:
  - {data: cifar10, table: 17, accuracy: 0.934, spread: 0.002, params: 7.1M}
  - {data: cifar100, table: 17, accuracy: 0.726, spread: 0.006, params: 7.2M}
