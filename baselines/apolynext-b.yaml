name: apolynext-b
title: APolyNeXt-B
paper: polynext
layout: published
base: cpolynext-b
model: {mixer: [conv, conv, attention, attention]}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.849}
counted:
  imagenet: {params: 40_896_400, flops: 9_311_661_072}
