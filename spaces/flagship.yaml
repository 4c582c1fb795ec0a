# yaml-language-server: $schema=space.schema.json
# An hour of CIFAR-10 on two CPU cores, beside the paper's layouts at an eighth of their width.
name: flagship
data: {name: cifar10, val_fraction: 0.05, train_per_class: 2000}
model:
  stem: strided
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: [1, {min: 1, max: 2}, {min: 1, max: 2}]
  widths: [{values: [16, 32, 48, 64]}, {values: [32, 64, 96, 128]}, {values: [32, 64, 128]}]
  phi: [{values: [ibn, batch]}, batch, batch]
  pool: {values: [max, avg, none]}
  dropblock: 0
  dense: {values: [none, previous]}
  conv: {values: [full, separable]}
  alpha: {values: [0, 1]}
  init: torch
# Nothing here is a range, so the baselines train by the same recipe.
train: {recipe: fast, epochs: 4}
constraints:
  flops: {max: 25M}
baselines:
  - {name: rpolynet18-eighth, base: rpolynet18, model: &eighth {width_scale: 0.125, stem: strided}}
  - {name: dpolynet18-eighth, base: dpolynet18, model: *eighth}
  - {name: pinet18-eighth, base: pinet18, model: *eighth}
  - {name: resnet18-eighth, base: resnet18, model: *eighth}
search: {time: 1h}
