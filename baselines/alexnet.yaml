# HEMET's appendix gives no figures or recipe. Add `he: true` for the encryptable form.
name: alexnet
title: AlexNet
paper: hemet
layout: inferred
model: {family: alexnet}
# With no normalisation, this network needs a lower rate than the others.
train: {lr: 0.01, label_smoothing: 0}
