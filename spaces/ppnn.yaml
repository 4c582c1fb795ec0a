# yaml-language-server: $schema=space.schema.json
# HEMET's question: which Fire or Inception modules should become one plain convolution?
# To run HEMET's own search on it, add --set search.sampler=greedy.
# No Inception network but the most swapped fits SEAL; their he_seconds is extrapolated.
name: ppnn
data: {name: cifar10}
model:
  values:
    - {family: squeezenet, he: true, swap: {values: [false, true], length: 4}}
    - {family: inception, he: true, swap: {values: [false, true], length: 9}}
train:
  # Stacked squares overflow at the polynomial networks' rate.
  optimizer: adamw
  lr: 0.001
  schedule: onecycle
  clip_norm: 1
objectives: [auto, he_depth, he_seconds]
baselines:
  - {name: squeezenet, model: &he {he: true}}
  - {name: hemet-f34, model: *he}
  - {name: inceptionnet, model: *he}
  - {name: hemet-i789, model: *he}
search: {trials: 40}
