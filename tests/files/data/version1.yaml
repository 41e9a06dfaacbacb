# A graph file as the first release wrote it, with every key. Later releases must go on reading it
# to the same result, so do not edit it.
fusegraph: 1
name: version1
dims: {batch: 1, side: 3}
weights: version1.safetensors
inputs:
  x: {shape: [batch, 1, side, side], dtype: f32, layout: nhwc}
  skip: {shape: [2, 1, 1], strides: [4, 0, 0]}
constants:
  w: {shape: [2, 1, 2, 2]}
  b: {shape: [2]}
  scale: &channels {shape: [2]}
  shift: *channels
  mean: *channels
  var: *channels
  half: {shape: [], values: [0.5]}
nodes:
  - {op: mul, in: [f, half], out: y, name: halve, fuse: false}
  - {op: conv, in: [x, w], out: c, pad: [0, 0, 0, 0], stride: 1}
  - {op: bias, in: [c, b], out: d}
  - op: batchnorm
    in: [d, scale, shift, mean, var]
    out: e
    epsilon: 1
    mode: spatial
  - {op: clip, in: e, out: f, min: -.inf, max: 1.2e1}
  - {op: add, in: [y, skip], out: sum}
  - {op: reshape, in: y, out: flat, shape: [batch, -1]}
  - {op: cummax, in: flat, out: [peak, where], reverse: true}
outputs:
  sum: {layout: channels_first}
  peak:
  where:
