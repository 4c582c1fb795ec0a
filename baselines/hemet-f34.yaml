# HEMET's appendix gives no figures or recipe. Add `he: true` for the encryptable form.
name: hemet-f34
title: HEMET F34
paper: hemet
layout: inferred
base: squeezenet
model: {swap: [false, false, true, true]}
