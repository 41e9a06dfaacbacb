# A residual block in f16, channels last. The addition and the last ReLU join the second
# convolution's step. An anchor states the shared attributes once.
fusegraph: 1
name: residual_block
dims: {batch: 8, channels: 64}

inputs:
  x: {shape: [batch, channels, 28, 28], dtype: f16, layout: channels_last}

constants:
  w1: &filter {shape: [channels, channels, 3, 3], dtype: f16}
  w2: *filter
  b1: &bias {shape: [channels], dtype: f16}
  b2: *bias

nodes:
  - {<<: &conv3x3 {op: conv, pad: 1}, in: [x, w1, b1], out: conv1}
  - {op: relu, in: conv1, out: act1}
  - {<<: *conv3x3, in: [act1, w2, b2], out: conv2}
  - {op: add, in: [conv2, x], out: sum}
  - {op: relu, in: sum, out: y}

outputs: [y]
