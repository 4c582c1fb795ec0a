name: resnet34
title: ResNet-34
paper: polynets
layout: published
base: resnet18
model: {blocks: [3, 4, 6, 3]}
published:
  - {data: cifar10, table: 19, accuracy: 0.947, spread: 0.002, params: 21.3M}
  - {data: cifar100, table: 19, accuracy: 0.762, spread: 0.004, params: 21.3M}
