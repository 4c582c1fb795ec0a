# polynas-cifar10, grown to nearly a million parameters. docs/results.md has its figures.
name: polynas-cifar100
title: polynas-cifar100
paper: none
layout: chosen
base: polynas-cifar10
data: {name: cifar100, val_fraction: 0.01}
model: {blocks: [1, 4, 6], widths: [64, 128, 256]}
per_data:
  cifar100: {train: {batch_size: 512}}
