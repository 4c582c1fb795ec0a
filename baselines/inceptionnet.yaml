# HEMET's appendix gives no figures or recipe. Add `he: true` for the encryptable form.
name: inceptionnet
title: InceptionNet
paper: hemet
layout: inferred
model: {family: inception}
train: {label_smoothing: 0}
