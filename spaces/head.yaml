# yaml-language-server: $schema=space.schema.json
# Polynomial heads on a frozen, pretrained backbone, for your own photos. All can run encrypted.
name: head
data: {backbone: timm/convnext_tiny.fb_in22k, image_size: 160}
model:
  family: head
  decomposition: {values: [ccp, ncp]}
  degree: {values: [2, 3]}
  rank: {values: [32, 64, 128]}
  depth: {values: [1, 2]}
train:
  recipe: fast
  epochs: 20
  batch_size: 32
  optimizer: adamw
  lr: 0.003
  weight_decay: 0.5
  precision: fp32
objectives: [auto, params]
baselines:
  - {name: linear-probe, model: {family: head, degree: 1}}
search: {trials: 8, early_stopping: false}
