# The most accurate network of a search of spaces/he.yaml. docs/results.md has its figures.
name: polynas-he
title: polynas-he
paper: none
layout: searched
data: {name: cifar10, val_fraction: 0.02}
model:
  he: true
  stem: strided
  decomposition: ccp
  blocks: [1, 3, 2]
  widths: [32, 64, 128]
  pool: avg
  dropblock: 0
  alpha: 0.3
  init: torch
train: {recipe: fast, epochs: 32}
