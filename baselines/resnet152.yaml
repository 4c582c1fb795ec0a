# Table 19 labels both of its 152-layer groups CIFAR-100. The first is CIFAR-10.
name: resnet152
title: ResNet-152
paper: polynets
layout: published
base: resnet18
model: {branch: bottleneck, blocks: [3, 8, 36, 3], widths: [256, 512, 1024, 2048]}
published:
  - {data: cifar10, table: 19, accuracy: 0.943, spread: 0.003, params: 58.2M}
  - {data: cifar100, table: 19, accuracy: 0.768, spread: 0.005, params: 58.3M}
