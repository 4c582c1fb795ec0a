# Π-Nets with ReLU, sized to the paper's FLOPs.
name: hybrid-pinet
title: Hybrid Π-Nets
paper: polynets
layout: inferred
base: pinet18
model: {activation: relu, blocks: [2, 2, 1, 1], mix_layers: 2}
per_data:
  imagenet: {model: {blocks: [2, 2, 2, 2], mix_layers: 1}}
published:
  - {data: cifar10, table: 20, flops: 0.46G}
  - {data: cifar100, table: 20, flops: 0.46G}
  - {data: stl10, table: 20, flops: 4.11G}
  - {data: tiny-imagenet, table: 20, flops: 1.83G}
  - {data: imagenet, table: 21, flops: 1.92G}
