# HEMET's appendix gives no figures or recipe. Add `he: true` for the encryptable form.
name: hemet-i789
title: HEMET I789
paper: hemet
layout: inferred
base: inceptionnet
model: {swap: [false, false, false, false, false, false, true, true, true]}
