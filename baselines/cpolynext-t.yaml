# Of its recipe, the rate and the decay are the authors'. The rest is inferred from CPolyNeXt-LR's.
name: cpolynext-t
title: CPolyNeXt-T
paper: polynext
layout: published
base: cpolynext-lr
model:
  stem: imagenet
  widths: [48, 96, 192, 288]
  cells: [2, 2, 6, 2]
  conv_ratio: [1, 1, 0.75, 0.75]
  mlp_ratio: [2, 2, 1.75, 1.75]
  gates: shared
train: {lr: 0.004, weight_decay: 0.01}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.802}
counted:
  imagenet: {params: 6_431_728, flops: 1_198_988_208}
