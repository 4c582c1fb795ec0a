# From the same front as polynas-small, with a fifth of its FLOPs.
name: polynas-tiny
title: polynas-tiny
paper: none
layout: searched
base: polynas-small
model: {decomposition: ccp, widths: [16, 64, 32]}
