# This layout has 5% more parameters than the paper's.
# Table 19 labels both of its 152-layer groups CIFAR-100. The first is CIFAR-10.
name: rpolynet152
title: R-PolyNets-152
paper: polynets
layout: inferred
base: rpolynet18
model: {blocks: [3, 8, 36, 3]}
published:
  - {data: cifar10, table: 19, accuracy: 0.952, spread: 0.001, params: 58.5M}
  - {data: cifar100, table: 19, accuracy: 0.793, spread: 0.004, params: 58.5M}
