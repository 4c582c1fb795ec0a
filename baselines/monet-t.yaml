# The monet family's defaults are this network. AdamW, the cosine, the epochs and the clipping are
# the authors'. The rest of the recipe, and the patch for small images, are inferred.
name: monet-t
title: MONet-T
paper: monet
layout: published
model: {family: monet}
train:
  epochs: 300
  batch_size: 96
  optimizer: adamw
  lr: 0.001
  weight_decay: 0.05
  schedule: cosine
  clip_norm: 1
  label_smoothing: 0.1
  augment: [resized_crop, randaugment, flip, erase, mixup, cutmix]
per_data:
  cifar10: &small {model: {patch: 1}}
  cifar100: *small
  mnist: *small
  tiny-imagenet: *small
published:
  - {data: imagenet, source: "the tables on PolyNeXt's project page", accuracy: 0.770}
counted:
  imagenet: {params: 10_339_436, flops: 2_702_972_416}
