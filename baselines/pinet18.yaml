# R-PolyNets-18 without its regularisers.
name: pinet18
title: Π-Nets-18
paper: polynets
layout: inferred
model: {phi: batch, pool: none, dropblock: 0, init: torch}
train: {label_smoothing: 0}
per_data:
  tiny-imagenet: {train: {schedule: step}}
published:
  - {data: cifar10, table: 13, train_per_class: 50, accuracy: 0.314, spread: 0.005}
  - {data: cifar10, table: 13, train_per_class: 100, accuracy: 0.355, spread: 0.010}
  - {data: cifar10, table: 13, train_per_class: 150, accuracy: 0.396, spread: 0.010}
  - {data: cifar10, table: 17, accuracy: 0.907, spread: 0.003, params: 11.9M}
  - {data: cifar100, table: 17, accuracy: 0.677, spread: 0.006, params: 11.9M}
  - {data: cifar10, table: 20, flops: 0.59G}
  - {data: cifar100, table: 20, flops: 0.59G}
  - {data: stl10, table: 20, flops: 5.31G}
  - {data: tiny-imagenet, table: 20, flops: 2.36G}
  - {data: imagenet, table: 21, flops: 1.92G}
