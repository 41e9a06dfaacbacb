// Thin wrappers of Hopper's warpgroup matrix instructions. Four waves multiply 64 rows by N columns
// over 32 bytes of k; each holds 16 rows as N / 8 of mma.sync's results, side by side.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

// Comes before the first product, and after any other access to the registers that products use.
FG_DEVICE void products_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FG_DEVICE void products_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// Waits until at most the last PENDING groups of products are unfinished.
template <int PENDING> FG_DEVICE void products_wait()
{
    asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory");
}

// Keeps the compiler from moving a use of the sum above the wait for it.
FG_DEVICE void pin(f32 &sum) { asm volatile("" : "+f"(sum)::"memory"); }
FG_DEVICE void pin(i32 &sum) { asm volatile("" : "+r"(sum)::"memory"); }

#define FG_NAMES_32 "%7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22"
#define FG_NAMES_64 \
    FG_NAMES_32 ", %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38"
#define FG_NAMES_96 \
    FG_NAMES_64 ", %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54"
#define FG_NAMES_128 \
    FG_NAMES_96 ", %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66, %67, %68, %69, %70"
#define FG_NAMES_192                                                                          \
    FG_NAMES_128                                                                              \
    ", %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, %83, %84, %85, %86, %87, " \
    "%88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102"
#define FG_NAMES_256                                                                              \
    FG_NAMES_192 ", %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, "     \
                 "%115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, " \
                 "%128, %129, %130, %131, %132, %133, %134"
#define FG_SUMS_8(kind, i) kind(sums[i]), kind(sums[i + 1]), kind(sums[i + 2]), kind(sums[i + 3])
#define FG_SUMS_16(kind, i) FG_SUMS_8(kind, i), FG_SUMS_8(kind, i + 4)
#define FG_SUMS_32(kind, i) FG_SUMS_16(kind, i), FG_SUMS_16(kind, i + 8)
#define FG_SUMS_64(kind, i) FG_SUMS_32(kind, i), FG_SUMS_32(kind, i + 16)
#define FG_SUMS_96(kind, i) FG_SUMS_64(kind, i), FG_SUMS_32(kind, i + 32)
#define FG_SUMS_128(kind, i) FG_SUMS_64(kind, i), FG_SUMS_64(kind, i + 32)
#define FG_SUMS_192(kind, i) FG_SUMS_128(kind, i), FG_SUMS_64(kind, i + 64)
#define FG_SUMS_256(kind, i) FG_SUMS_128(kind, i), FG_SUMS_128(kind, i + 64)

// The inputs are listed as outputs so that they come first, with the same numbers for every N.
#define FG_WGMMA_N(n, types, kind, operands)                                                   \
    if constexpr (N == n)                                                                      \
    asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %0, 0;"                                 \
                 "wgmma.mma_async.sync.aligned.m64n" #n types " {" FG_NAMES_##n "}, " operands \
                                                                                "; }"          \
                 : "+r"(adds), "+l"(a), "+l"(b), "+r"(held.at[0]), "+r"(held.at[1]),           \
                   "+r"(held.at[2]), "+r"(held.at[3]), FG_SUMS_##n(kind, 0))
#define FG_WGMMA(types, kind, operands)     \
    FG_WGMMA_N(32, types, kind, operands);  \
    FG_WGMMA_N(64, types, kind, operands);  \
    FG_WGMMA_N(96, types, kind, operands);  \
    FG_WGMMA_N(128, types, kind, operands); \
    FG_WGMMA_N(192, types, kind, operands); \
    FG_WGMMA_N(256, types, kind, operands)
#define FG_WGMMA_HALVES(operands)                      \
    if constexpr (same_type<T, f16>) {                 \
        FG_WGMMA("k16.f32.f16.f16", "+f", operands);   \
    } else {                                           \
        FG_WGMMA("k16.f32.bf16.bf16", "+f", operands); \
    }

// Starts sums = a * b, or sums += a * b if `adds`, from descriptors of shared memory.
// An operand, of 16 bits alone, may be contiguous ACROSS the tile and not along the sum.
template <class T, int N, bool A_ACROSS, bool B_ACROSS = A_ACROSS>
FG_DEVICE void product_start(Wide<T> *sums, u64 a, u64 b, int adds)
{
    Pack<u32, 4> held = {};
    if constexpr (same_type<T, f32>) {
        FG_WGMMA("k8.f32.tf32.tf32", "+f", "%1, %2, adds, 1, 1");
    } else if constexpr (same_type<T, i8>) {
        FG_WGMMA("k32.s32.s8.s8", "+r", "%1, %2, adds");
    } else if constexpr (same_type<T, u8>) {
        FG_WGMMA("k32.s32.u8.s8", "+r", "%1, %2, adds");
    } else if constexpr (A_ACROSS && B_ACROSS) {
        FG_WGMMA_HALVES("%1, %2, adds, 1, 1, 1, 1")
    } else if constexpr (A_ACROSS) {
        FG_WGMMA_HALVES("%1, %2, adds, 1, 1, 1, 0")
    } else if constexpr (B_ACROSS) {
        FG_WGMMA_HALVES("%1, %2, adds, 1, 1, 0, 1")
    } else {
        FG_WGMMA_HALVES("%1, %2, adds, 1, 1, 0, 0")
    }
}

// The same for floats, with each wave's rows of a held in registers as mma.sync takes them.
template <class T, int N>
FG_DEVICE void held_product_start(f32 *sums, Pack<u32, 4> held, u64 b, int adds)
{
    u64 a = 0;
    if constexpr (same_type<T, f32>) {
        FG_WGMMA("k8.f32.tf32.tf32", "+f", "{%3, %4, %5, %6}, %2, adds, 1, 1");
    } else if constexpr (same_type<T, f16>) {
        FG_WGMMA("k16.f32.f16.f16", "+f", "{%3, %4, %5, %6}, %2, adds, 1, 1, 0");
    } else {
        FG_WGMMA("k16.f32.bf16.bf16", "+f", "{%3, %4, %5, %6}, %2, adds, 1, 1, 0");
    }
}
