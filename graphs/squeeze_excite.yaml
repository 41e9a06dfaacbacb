# An inverted bottleneck with a squeeze-and-excite gate, as in EfficientNet and MobileNetV3.
fusegraph: 1
name: squeeze_excite
dims: {batch: 4}

inputs:
  x: {shape: [batch, 24, 28, 28], layout: channels_last}

constants:
  expand.weight: {shape: [96, 24, 1, 1]}
  depthwise.weight: {shape: [96, 1, 5, 5]}
  squeeze.weight: {shape: [8, 96, 1, 1]}
  excite.weight: {shape: [96, 8, 1, 1]}
  project.weight: {shape: [24, 96, 1, 1]}

nodes:
  - {op: conv, in: [x, expand.weight], out: expand}
  - {op: hardswish, in: expand, out: expanded}
  - {op: conv, in: [expanded, depthwise.weight], out: depthwise, pad: 2, groups: 96}
  - {op: hardswish, in: depthwise, out: features}

  - {op: global_avg_pool, in: features, out: means}
  - {op: conv, in: [means, squeeze.weight], out: squeeze}
  - {op: relu, in: squeeze, out: squeezed}
  - {op: conv, in: [squeezed, excite.weight], out: excite}
  - {op: hardsigmoid, in: excite, out: gate}

  - {op: mul, in: [features, gate], out: gated}
  - {op: conv, in: [gated, project.weight], out: project}
  - {op: add, in: [project, x], out: y}

outputs: [y]
