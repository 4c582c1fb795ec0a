name: resnet18-linear
title: ResNet-18 without activations
paper: polynets
layout: published
base: resnet18
model: {activation: none}
published:
  - {data: imagenet, table: 21, flops: 1.82G}
