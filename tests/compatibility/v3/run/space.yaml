name: example
data: {name: digits, image_size: 8, fit: whole, standardize: dataset, guard: true, score_copies: 
    false, val_fraction: 0.2, combine: true, guess: false, encoding: utf-8, split_column: auto}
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
search: {trials: 2, sampler: grid, seed: 0, max_paused: 32, weights: own}
