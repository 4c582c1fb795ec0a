# The 288 networks of grid.csv: 24 sizes of each of 12 kinds.
name: grid
data: {name: cifar10, train_per_class: 600, val_fraction: 0.08, guard: false}
model:
  stem: strided
  decomposition: {values: [ccp, ncp]}
  block_degree: {values: [2, 3]}
  phi: {values: [batch, ibn, none]}
  blocks: {values: [[1, 1, 1], [1, 2, 2]]}
  widths: [{values: [12, 24]}, {values: [24, 48]}, {values: [24, 48, 96]}]
  conv: separable
  pool: max
  dropblock: 0
  alpha: 0.3
  init: torch
train: {recipe: fast, epochs: 9, precision: fp32}
