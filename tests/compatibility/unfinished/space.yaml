name: example
data: digits
model: {blocks: 1, widths: [4, 4], init: torch, decomposition: {values: [ccp, ncp, pdc]}}
train: {epochs: 30, schedule: onecycle}
search: {sampler: grid, early_stopping: false}
