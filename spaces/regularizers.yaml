# yaml-language-server: $schema=space.schema.json
# Each of the four regularisers that turn Π-Nets into R-PolyNets, on and off.
name: regularizers
data: {name: cifar10}
base: rpolynet18
model:
  ibn_ratio: {values: [0.8, 0]}  # at 0, IBN is plain BatchNorm
  pool: {values: [max, none]}
  dropblock: {values: [0.1, 0]}
train:
  label_smoothing: {values: [0.1, 0]}
  seed: {values: [0, 1, 2]}
objectives: [auto]
search: {sampler: grid}
