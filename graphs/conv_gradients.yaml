# Both gradients of a strided, grouped convolution. The filter is an input, as in training.
fusegraph: 1
name: conv_gradients
dims: {batch: 4}

inputs:
  x: {shape: [batch, 32, 28, 28]}
  w: {shape: [64, 16, 3, 3]}
  dy: {shape: [batch, 64, 14, 14]}

nodes:
  - {op: conv_backward_data, in: [dy, w], out: dx, size: 28, stride: 2, pad: 1, groups: 2}
  - {op: conv_backward_weights, in: [dy, x], out: dw, kernel: 3, stride: 2, pad: 1, groups: 2}

outputs: [dx, dw]
