// The matrix tile by plain multiply-add. See matrix.h.
#pragma once

// Lanes form a grid, and each owns the rows and columns that are congruent to its place in it.
template <class T> struct PlainMatrix : MatrixDefaults<T> {
    static constexpr int DEPTH = 4;
    static constexpr int LANES_ACROSS = 8, LANES_DOWN = FG_WAVE / LANES_ACROSS;
    static constexpr int ROWS = TILE / LANES_DOWN, COLUMNS = TILE / LANES_ACROSS;

    template <int LINES> struct Operand {
        Wide<T> at[LINES][DEPTH];
    };
    typedef Operand<ROWS> A;
    typedef Operand<COLUMNS> B;

    template <int LINES, class At> static FG_DEVICE Operand<LINES> load_lines(At at, int first)
    {
        Operand<LINES> operand;
#pragma unroll
        for (int line = 0; line < LINES; line++) {
            auto pack = load_pack<DEPTH>(at(first + line * (TILE / LINES), 0));
#pragma unroll
            for (int k = 0; k < DEPTH; k++)
                operand.at[line][k] = widen(pack.at[k]);
        }
        return operand;
    }

    template <class At> static FG_DEVICE A load_a(At at) { return load_lines<ROWS>(at, row(0)); }
    template <class At> static FG_DEVICE B load_b(At at)
    {
        return load_lines<COLUMNS>(at, column(0));
    }

    static FG_DEVICE int row(int i) { return lane_index() / LANES_ACROSS + i % ROWS * LANES_DOWN; }
    static FG_DEVICE int column(int i)
    {
        return lane_index() % LANES_ACROSS + i / ROWS * LANES_ACROSS;
    }

    static FG_DEVICE void multiply(Pack<Wide<T>, SUMS> &sum, const A &a, const B &b)
    {
#pragma unroll
        for (int k = 0; k < DEPTH; k++) {
#pragma unroll
            for (int i = 0; i < SUMS; i++) {
                Wide<T> x = a.at[i % ROWS][k], w = b.at[i / ROWS][k];
                if constexpr (is_float<T>)
                    sum.at[i] = fmaf(x, w, sum.at[i]);
                else
                    sum.at[i] = i32(u32(sum.at[i]) + u32(x * w));
            }
        }
    }
};
