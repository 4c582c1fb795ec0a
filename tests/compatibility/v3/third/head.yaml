data: {path: manifest.csv, backbone: timm/mobilenetv4_conv_small.e2400_r224_in1k, image_size: 32}
model: {family: head, rank: 2}
train: {epochs: 2, batch_size: 8, optimizer: adamw, precision: fp32}
