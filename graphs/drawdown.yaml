# Two scans over time: a running total, and how far it has fallen from its peak, and since when.
fusegraph: 1
name: drawdown
dims: {batch: 64, days: 2500}

inputs:
  gains: {shape: [batch, days]}

nodes:
  - {op: cumsum, in: gains, out: total}
  - {op: cummax, in: total, out: [peak, peak_day]}
  - {op: sub, in: [peak, total], out: drawdown}

outputs: [drawdown, peak_day]
