name: example
data: {name: digits, image_size: 8, val_fraction: 0.2}
model:
  blocks: 1
  widths: [4, 4]
  init: torch
  decomposition:
    values: [ccp, ncp, pdc]
train: {epochs: 30, schedule: onecycle}
objectives: [val_accuracy, params, flops]
constraints: {}
search: {sampler: grid, early_stopping: false, seed: 0}
