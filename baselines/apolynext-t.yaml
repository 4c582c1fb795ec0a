name: apolynext-t
title: APolyNeXt-T
paper: polynext
layout: published
base: cpolynext-t
model: {mixer: [conv, conv, attention, attention]}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.809}
counted:
  imagenet: {params: 6_530_356, flops: 1_342_081_536}
