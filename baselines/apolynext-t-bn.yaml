name: apolynext-t-bn
title: APolyNeXt-T BN
paper: polynext
layout: published
base: apolynext-t
model: {norm: position}
published:
  - {data: imagenet, source: "the README of PolyNeXt's release", accuracy: 0.780}
counted:
  imagenet: {params: 6_612_767, flops: 1_342_081_536}
