/* A 3x3 convolution before each kind of epilogue: those kept in registers, and programs. */
#pragma once

#include "tests/cpu/levels.h"

enum { ENDING_COUNT = 6 };

static inline void check_ending(const char *solver, int ending, const char *layout, int filters)
{
    static const char *const endings[ENDING_COUNT] = {
        "{op: mul, in: [c, half], out: y}",
        "{op: batchnorm, in: [c, a, b, m, v], out: n}, {op: clip, in: n, out: y, min: 0, max: 0.6}",
        "{op: bias, in: [c, a], out: n}, {op: add, in: [n, r], out: s}, {op: relu, in: s, out: y}",
        "{op: add, in: [c, row], out: y}",
        "{op: batchnorm, in: [c, a, b, m, v], out: n}, {op: silu, in: n, out: y}",
        "{op: cast, in: c, out: y, to: f16}"};
    CHECK_LEVELS(solver,
                 "dims: {k: %d}\n"
                 "inputs:\n"
                 "  x: {shape: [2, 8, 5, 7], layout: %s}\n"
                 "  r: {shape: [2, k, 5, 7], layout: %s}\n"
                 "  row: {shape: [1, k, 1, 7], layout: channels_last}\n"
                 "  half: {shape: []}\n"
                 "constants:\n"
                 "  w: {shape: [k, 8, 3, 3]}\n"
                 "  a: {shape: [k]}\n"
                 "  b: {shape: [k]}\n"
                 "  m: {shape: [k]}\n"
                 "  v: {shape: [k]}\n"
                 "nodes: [{op: conv, in: [x, w], out: c, pad: 1}, %s]\n"
                 "outputs: [y]",
                 filters, layout, layout, endings[ending]);
}
