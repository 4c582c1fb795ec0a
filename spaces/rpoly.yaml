# yaml-language-server: $schema=space.schema.json
# The full-size search, for GPUs: every dimension of the polynet family, by the paper's recipe.
# All five baselines below are points of this space.
name: rpoly
data: {name: cifar10}
model:
  family: polynet
  stem: {values: [auto, strided]}
  decomposition: {values: [ncp, ccp, pdc]}
  block_degree: {values: [2, 3]}
  blocks: {min: 1, max: 3, length: 4}
  # The front of flagship.yaml spends its width early and ends narrow, so this can too.
  widths:
    - {values: [64, 96]}
    - {values: [128, 192]}
    - {values: [128, 192, 256]}
    - {values: [128, 256, 384, 486, 512]}
  ranks: [64, {values: [64, 128]}, 128, {values: [128, 256]}]
  width_scale: {min: 0.125, max: 1.0, log: true}
  phi:
    - &phi {values: [ibn, batch, instance, iternorm, none]}
    - *phi
    - *phi
    - {values: [batch, iternorm]}
  pool: {values: [max, avg, none]}
  dropblock: {min: 0.0, max: 0.3, step: 0.05}
  dense: {values: [none, previous, stage, all]}
  conv: {values: [separable, full]}
  alpha: {values: [0, 1]}
  init: {values: [torch, wide]}
  he: {values: [false, true]}
train:
  epochs: 120
  lr: {min: 0.02, max: 0.2, log: true}
  label_smoothing: {min: 0.0, max: 0.6, step: 0.1}
objectives: [auto, params, flops]
constraints:
  params: {max: 12e6}
baselines: [pinet18, rpolynet18, dpolynet18, rpdc, dpdc]
search: {trials: 200, min_epochs: 16, seed: 0}
