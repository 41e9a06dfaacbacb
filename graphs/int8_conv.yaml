# A quantised layer: exact i32 sums, then scaling and rounding back to u8 in the same step.
fusegraph: 1
name: int8_conv
dims: {batch: 8}

inputs:
  x: {shape: [batch, 64, 14, 14], dtype: u8, layout: channels_last}

constants:
  w: {shape: [64, 64, 3, 3], dtype: i8}
  b: {shape: [64], dtype: i32}
  scale: {shape: [], values: [0.00025]}

nodes:
  - {op: conv, in: [x, w, b], out: sums, pad: 1}
  - {op: cast, in: sums, out: wide, to: f32}
  - {op: mul, in: [wide, scale], out: scaled}
  - {op: cast, in: scaled, out: y, to: u8}  # saturating at 0 is the ReLU

outputs: [y]
