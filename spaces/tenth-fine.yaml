# yaml-language-server: $schema=space.schema.json
# As tenth.yaml, but a narrow first stage sees every pixel. Forty minutes on two CPU cores.
name: tenth-fine
data: {name: cifar10, val_fraction: 0.1, train_per_class: 800}
model:
  stem: small
  decomposition: ccp
  blocks: [{min: 1, max: 2}, {min: 2, max: 4}, {min: 4, max: 8}, {values: [0, 2, 4]}]
  widths: [{values: [32, 48, 64]}, {values: [96, 128]}, {values: [160, 192, 224]}, 192]
  phi: [batch, {values: [ibn, batch]}, {values: [ibn, batch]}, batch]
  pool: max
  dropblock: 0
  conv: separable
  alpha: 0.3
  init: torch
train: {recipe: fast, epochs: 6}
objectives: [auto, flops]
constraints:
  params: {min: 550k, max: 710k}
  flops: {max: 66M}
search: {min_epochs: 2, time: 40m}
