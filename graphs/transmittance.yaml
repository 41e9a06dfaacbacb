# Volume rendering's weights along each ray. The operators before and after the exclusive product
# fuse with it.
fusegraph: 1
name: transmittance
dims: {batch: 1024, samples: 192}

inputs:
  density: {shape: [batch, samples]}

constants:
  minus_step: {shape: [], values: [-0.02]}
  one: {shape: [], values: [1]}

nodes:
  - {op: softplus, in: density, out: sigma}
  - {op: mul, in: [sigma, minus_step], out: depth}
  - {op: exp, in: depth, out: passed}
  - {op: cumprod, in: passed, out: reaching, exclusive: true}
  - {op: sub, in: [one, passed], out: absorbed}
  - {op: mul, in: [reaching, absorbed], out: weights}

outputs: [weights]
