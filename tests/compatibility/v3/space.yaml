name: example
data: digits
model:
  blocks: 1
  widths: [4, 4]
  decomposition: {values: [ccp, ncp, pdc]}
  dense: all
  init: torch
  he: true
train: {epochs: 3, schedule: onecycle}
baselines: [{name: thin, base: rpolynet18, model: {widths: [8, 4], blocks: 1}}]
search: {sampler: grid, trials: 2}
