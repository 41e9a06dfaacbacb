# format-1.plan is this graph, saved by release 0.1 for the CPU. It is never written again.
fusegraph: 1
inputs:
  x: {shape: [1, 1, 4]}
constants:
  w: {shape: [2, 1, 2], values: [1, 0, 1, 2]}
  b: {shape: [2], values: [-0.5, 0.5]}
nodes:
  - {op: conv, in: [x, w, b], out: c}
  - {op: clip, in: c, out: y, min: 0.5, max: 6}
outputs: {y: {layout: channels_last}}
