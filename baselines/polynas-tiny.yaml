# From the same front as polynas-small, with a twentieth of its FLOPs.
name: polynas-tiny
title: polynas-tiny
paper: none
layout: searched
base: polynas-small
model: {block_degree: 2, widths: [16, 32, 32]}
