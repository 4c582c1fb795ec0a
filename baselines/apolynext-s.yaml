name: apolynext-s
title: APolyNeXt-S
paper: polynext
layout: published
base: cpolynext-s
model: {mixer: [conv, conv, attention, attention]}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.843}
counted:
  imagenet: {params: 26_287_942, flops: 5_290_033_760}
