name: example
data: {name: digits, image_size: 8, val_fraction: 0.2}
model:
  blocks: 1
  widths: [4, 4]
  decomposition:
    values: [ccp, ncp, pdc]
  dense: all
  init: torch
  he: true
train: {epochs: 3, schedule: onecycle}
baselines:
- name: thin
  base: rpolynet18
  model:
    widths: [8, 4]
    blocks: 1
objectives: [val_accuracy, params, flops]
constraints: {}
search: {trials: 2, sampler: grid, seed: 0, max_paused: 32}
