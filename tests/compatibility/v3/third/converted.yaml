data: {path: photos, image_size: 8}
model: {family: "frozen_relu:build", he: true, he_activations: [poly, none]}
train: {epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}
