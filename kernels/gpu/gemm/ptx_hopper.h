// Thin wrappers of Hopper's barriers in local memory, its copy engine and its register pool.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

// A phase ends when `arrivals` threads have arrived and every expected byte has been copied.
FG_DEVICE void barrier_create(u64 *barrier, int arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)),
                 "r"(arrivals)
                 : "memory");
}

// Shows new barriers to the copy engine.
FG_DEVICE void barriers_publish()
{
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
}

FG_DEVICE void barrier_arrive(u64 *barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(barrier))
                 : "memory");
}

FG_DEVICE void barrier_arrive_expecting(u64 *barrier, int bytes)
{
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
        "r"(bytes)
        : "memory");
}

// Waits while the phase in progress has this parity. The first has parity 0.
FG_DEVICE void barrier_wait(u64 *barrier, int parity)
{
    asm volatile("{ .reg .pred ended;"
                 "again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1;"
                 "@!ended bra again; }" ::"r"(shared_address(barrier)),
                 "r"(parity)
                 : "memory");
}

FG_DEVICE void map_prefetch(const void *map)
{
    asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

#define FG_TENSOR_COPY(rank, mode) \
    "cp.async.bulk.tensor." rank ".shared::cluster.global" mode ".mbarrier::complete_tx::bytes "

// Starts to copy the box at (x, y, z) of a tiled map.
FG_DEVICE void box_copy_start(void *to, const void *map, u64 *barrier, int x, int y, int z)
{
    asm volatile(
        FG_TENSOR_COPY("3d", "") "[%0], [%1, {%3, %4, %5}], [%2];" ::"r"(shared_address(to)),
        "l"(map), "r"(shared_address(barrier)), "r"(x), "r"(y), "r"(z)
        : "memory");
}

// Starts to copy successive pixels of an im2col map with AXES spatial axes. The first window is at
// `at` in `image`, and each is read at `tap`; both arrays start with the width.
template <int AXES>
FG_DEVICE void pixels_copy_start(void *to, const void *map, u64 *barrier, int channel,
                                 const int (&at)[3], int image, const unsigned short (&tap)[3])
{
#define FG_PIXELS_COPY(rank, coordinates, offsets)                                             \
    asm volatile(FG_TENSOR_COPY(rank, ".im2col") "[%0], [%1, {%3, " coordinates                \
                                                 ", %7}], [%2], {" offsets                     \
                                                 "};" ::"r"(shared_address(to)),               \
                 "l"(map), "r"(shared_address(barrier)), "r"(channel), "r"(at[0]), "r"(at[1]), \
                 "r"(at[2]), "r"(image), "h"(tap[0]), "h"(tap[1]), "h"(tap[2])                 \
                 : "memory")
    if constexpr (AXES == 1)
        FG_PIXELS_COPY("3d", "%4", "%8");
    else if constexpr (AXES == 2)
        FG_PIXELS_COPY("4d", "%4, %5", "%8, %9");
    else
        FG_PIXELS_COPY("5d", "%4, %5, %6", "%8, %9, %10");
}

// Every thread of a warpgroup gives up registers, or takes those that another gave up.
template <int COUNT> FG_DEVICE void registers_shrink()
{
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT));
}
template <int COUNT> FG_DEVICE void registers_grow()
{
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT));
}
