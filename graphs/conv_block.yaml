# The classic fusion: convolution, bias, batchnorm and ReLU run as one step.
fusegraph: 1
name: conv_block
dims: {batch: 100}

inputs:
  x: {shape: [batch, 32, 8, 8]}

constants:
  w: {shape: [64, 32, 3, 3]}
  b: {shape: [64]}
  scale: {shape: [64]}
  shift: {shape: [64]}
  mean: {shape: [64]}
  var: {shape: [64]}

nodes:
  - {op: conv, in: [x, w], out: c, pad: 1}
  - {op: bias, in: [c, b], out: d}
  - {op: batchnorm, in: [d, scale, shift, mean, var], out: e}
  - {op: relu, in: e, out: y}

outputs: [y]
