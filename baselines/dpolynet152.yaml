# Table 19 labels both of its 152-layer groups CIFAR-100. The first is CIFAR-10.
name: dpolynet152
title: D-PolyNets-152
paper: polynets
layout: inferred
base: dpolynet34
model: {blocks: [3, 8, 36, 1]}
published:
  - {data: cifar10, table: 19, accuracy: 0.953, spread: 0.002, params: 54.2M}
  - {data: cifar100, table: 19, accuracy: 0.791, spread: 0.001, params: 54.2M}
