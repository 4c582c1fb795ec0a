name: monet-s
title: MONet-S
paper: monet
layout: published
base: monet-t
model: {widths: [128, 192, 256, 384], blocks: [4, 6, 12, 14]}
published:
  - {data: imagenet, source: "the tables on PolyNeXt's project page", accuracy: 0.813}
counted:
  imagenet: {params: 32_880_688, flops: 6_712_327_168}
