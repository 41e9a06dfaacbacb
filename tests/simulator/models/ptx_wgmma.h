// Models kernels/gpu/gemm/ptx_wgmma.h, after the PTX manual. Each wave computes its own 16 rows.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

namespace simulator
{

// Reads 32 bytes of each of `count` rows through a descriptor of swizzled rows along k.
inline void read_rows(u64 descriptor, int first, int count, u32 (*rows)[8])
{
    const int mode = int(descriptor >> 62), row_bytes = 256 >> mode;
    if (!mode)
        fg_simulator_fault("only swizzled operands are modelled");
    const u32 start = (descriptor & 0x3fff) * 16, eight_rows = (descriptor >> 32 & 0x3fff) * 16;
    for (int row = first; row < first + count; row++) {
        for (int half = 0; half < 2; half++) {
            u32 address = start + row / 8 * eight_rows + row % 8 * row_bytes + half * 16;
            address ^= address / 128 % (row_bytes / 16) * 16;
            memcpy(rows[row - first] + half * 4, fg_dynamic_shared + address, 16);
        }
    }
}

// The same where rows of 16 bits are adjacent, and each k has the swizzle's width to itself.
inline void read_transposed(u64 descriptor, int first, int count, u32 (*rows)[8])
{
    const int mode = int(descriptor >> 62), k_bytes = 256 >> mode, adjacent = k_bytes / 2;
    if (!mode)
        fg_simulator_fault("only swizzled operands are modelled");
    const u32 start = (descriptor & 0x3fff) * 16, next_subtile = (descriptor >> 16 & 0x3fff) * 16;
    const u32 eight_k = (descriptor >> 32 & 0x3fff) * 16;
    for (int row = first; row < first + count; row++) {
        for (int k = 0; k < 16; k++) {
            u32 address = start + row / adjacent * next_subtile + k / 8 * eight_k +
                          k % 8 * k_bytes + row % adjacent * 2;
            address ^= address / 128 % (k_bytes / 16) * 16;
            memcpy((u8 *)rows[row - first] + 2 * k, fg_dynamic_shared + address, 2);
        }
    }
}

struct Product {
    fg_simulator_element type;
    int columns;
    bool adds, across[2];
    void *sums;
    u64 a, b; // a is 0 if it is held
    Pack<u32, 4> held;

    static void apply(void *const *lanes, int)
    {
        const Product &first = *(const Product *)lanes[0];
        u32 rows[16][8], columns[256][8];
        void *results[32];
        for (int lane = 0; lane < 32; lane++) {
            place_a(rows, lane, ((const Product *)lanes[lane])->held);
            results[lane] = ((const Product *)lanes[lane])->sums;
        }
        if (first.a)
            (first.across[0] ? read_transposed : read_rows)(first.a, threadIdx.x / 32 % 4 * 16, 16,
                                                            rows);
        (first.across[1] ? read_transposed : read_rows)(first.b, 0, first.columns, columns);
        fg_simulator_nvidia_product(first.type, rows, columns, first.columns, results, first.adds);
    }

    void happen() { fg_simulator_wave(apply, this); }
};

} // namespace simulator

FG_DEVICE void products_fence() {}
FG_DEVICE void products_commit() { simulator::Backlog<simulator::Product, 1>::own().committed++; }

template <int PENDING> FG_DEVICE void products_wait()
{
    fg_simulator_yield();
    simulator::Backlog<simulator::Product, 1>::own().wait(PENDING);
}

template <class Sum> FG_DEVICE void pin(Sum &) {}

template <class T, int N, bool A_ACROSS, bool B_ACROSS = A_ACROSS>
FG_DEVICE void product_start(Wide<T> *sums, u64 a, u64 b, int adds)
{
    simulator::Backlog<simulator::Product, 1>::own().add(
        {simulator::element_of<T>, N, adds != 0, {A_ACROSS, B_ACROSS}, sums, a, b});
}

template <class T, int N>
FG_DEVICE void held_product_start(f32 *sums, Pack<u32, 4> held, u64 b, int adds)
{
    simulator::Backlog<simulator::Product, 1>::own().add(
        {simulator::element_of<T>, N, adds != 0, {}, sums, 0, b, held});
}
