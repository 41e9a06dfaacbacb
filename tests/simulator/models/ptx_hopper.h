// Models kernels/gpu/gemm/ptx_hopper.h, after the PTX manual. A load happens at once, and stores
// and products as late as they may, so memory that is reused too soon gives wrong results.
#pragma once

#include "kernels/gpu/gemm/ptx_ampere.h"

namespace simulator
{

struct Barrier {
    u8 parity, arrivals, missing;
    i32 bytes;

    void change(int arrived, int expected_bytes)
    {
        if (missing < arrived || parity > 1)
            fg_simulator_fault("a barrier has too many arrivals, or was not created");
        missing -= arrived;
        bytes += expected_bytes;
        if (!missing && !bytes) {
            parity ^= 1;
            missing = arrivals;
        }
    }
};

// Copies rows of a box, each from the element at `at`, with zeros outside the tensor.
struct BoxCopy {
    const fg_simulator_map &map;
    u32 start;
    int rows = 0;

    BoxCopy(void *to, const void *encoded, bool im2col, int rank)
        : map(*(const fg_simulator_map *)encoded), start(shared_address(to))
    {
        expect_aligned(encoded, 64);
        expect_aligned(to, 128);
        if (map.im2col != im2col || map.rank != rank || row_bytes() != map.swizzle_bytes)
            fg_simulator_fault("the tensor map is not of the instruction's kind");
    }

    int row_bytes() const { return map.box[0] * int(map.strides[0]); }

    u8 *chunk(int row, int byte) const
    {
        const u32 address = start + row * row_bytes() + byte;
        return fg_dynamic_shared + (address ^ address / 128 % (row_bytes() / 16) * 16);
    }

    void copy_row(const i64 *at)
    {
        u8 row[128] = {};
        const u8 *from = map.address;
        bool inside = true;
        for (int axis = 0; axis < map.rank; axis++) {
            inside &= at[axis] >= 0 && at[axis] < map.sizes[axis];
            from += at[axis] * map.strides[axis];
        }
        if (inside)
            memcpy(row, from, least<i64>(map.box[0], map.sizes[0] - at[0]) * map.strides[0]);
        for (int byte = 0; byte < row_bytes(); byte += 16)
            memcpy(chunk(rows, byte), row + byte, 16);
        rows++;
    }

    void complete(u64 *barrier) { ((Barrier *)barrier)->change(0, -rows * row_bytes()); }
};

struct BoxStore {
    const void *from, *encoded;
    int x, y, z;

    void happen() const
    {
        const BoxCopy box((void *)from, encoded, false, 3);
        const fg_simulator_map &map = box.map;
        const i64 bytes = least<i64>(map.box[0], i64(map.sizes[0]) - x) * map.strides[0];
        for (int row = 0; row < map.box[1] && y + row < map.sizes[1] && z < map.sizes[2]; row++) {
            u8 *to = (u8 *)map.address + x * map.strides[0] + (y + row) * map.strides[1] +
                     z * map.strides[2];
            for (int byte = 0; byte < bytes; byte += 16)
                memcpy(to + byte, box.chunk(row, byte), 16);
        }
    }
};

} // namespace simulator

FG_DEVICE bool elect_lane() { return threadIdx.x % 32 == 0; }

FG_DEVICE void barrier_create(u64 *barrier, int arrivals)
{
    *(simulator::Barrier *)barrier = {0, u8(arrivals), u8(arrivals), 0};
}

FG_DEVICE void barriers_publish() {}

FG_DEVICE void barrier_arrive_expecting(u64 *barrier, int bytes)
{
    ((simulator::Barrier *)barrier)->change(1, bytes);
}

FG_DEVICE void barrier_arrive(u64 *barrier) { barrier_arrive_expecting(barrier, 0); }

FG_DEVICE void barrier_wait(u64 *barrier, int parity)
{
    while (((simulator::Barrier *)barrier)->parity == parity)
        fg_simulator_yield();
}

FG_DEVICE void map_prefetch(const void *) {}

FG_DEVICE void bytes_copy_start(void *to, const void *from, int bytes, u64 *barrier)
{
    simulator::expect_aligned(to, 16);
    simulator::expect_aligned(from, 16);
    memcpy(to, from, bytes);
    ((simulator::Barrier *)barrier)->change(0, -bytes);
}

FG_DEVICE void box_copy_start(void *to, const void *map, u64 *barrier, int x, int y, int z,
                              bool = false)
{
    simulator::BoxCopy copy(to, map, false, 3);
    for (int plane = 0; plane < copy.map.box[2]; plane++) {
        for (int row = 0; row < copy.map.box[1]; row++) {
            const i64 at[] = {x, i64(y) + row, i64(z) + plane};
            copy.copy_row(at);
        }
    }
    copy.complete(barrier);
}

// Windows step through the box between the map's corners, and then on to the next image.
template <int AXES>
FG_DEVICE void pixels_copy_start(void *to, const void *encoded, u64 *barrier, int channel,
                                 const int (&at)[3], int image, const int (&tap)[3])
{
    simulator::BoxCopy copy(to, encoded, true, AXES + 2);
    const fg_simulator_map &map = copy.map;
    i64 window[3], ends[3], element[5] = {channel};
    for (int i = 0; i < AXES; i++) {
        window[i] = at[i];
        ends[i] = i64(map.sizes[i + 1]) + map.upper_corner[i];
        if (at[i] < map.lower_corner[i] || at[i] >= ends[i] || tap[i] >> 16 / AXES)
            fg_simulator_fault("a window at %d or its tap %d is out of range", at[i], tap[i]);
    }
    element[AXES + 1] = image;
    for (int pixel = 0; pixel < map.box[1]; pixel++) {
        for (int i = 0; i < AXES; i++)
            element[i + 1] = window[i] + tap[i];
        copy.copy_row(element);
        int i = 0;
        for (; i < AXES && (window[i] += map.element_strides[i + 1]) >= ends[i]; i++)
            window[i] = map.lower_corner[i];
        element[AXES + 1] += i == AXES;
    }
    copy.complete(barrier);
}

FG_DEVICE void writes_publish() {}

FG_DEVICE void box_store_start(const void *from, const void *map, int x, int y, int z)
{
    auto &stores = simulator::Backlog<simulator::BoxStore>::own();
    stores.add({from, map, x, y, z});
    stores.committed++;
}

template <int PENDING> FG_DEVICE void box_stores_wait()
{
    simulator::Backlog<simulator::BoxStore>::own().wait(PENDING);
}

FG_DEVICE void synchronize_wave() { fg_simulator_shuffle(0, 0); }
FG_DEVICE void synchronize_warpgroup(int warpgroup) { fg_simulator_barrier(1 + warpgroup, 128); }
FG_DEVICE void cluster_arrive() {}
FG_DEVICE void cluster_wait() { fg_simulator_cluster_barrier(); }
FG_DEVICE void synchronize_cluster() { cluster_wait(); }

FG_DEVICE void peer_store(int rank, void *to, u64 *barrier, const Pack<u32, 4> &words)
{
    simulator::expect_aligned(to, 16);
    memcpy(fg_simulator_peer(rank, to), &words, 16);
    ((simulator::Barrier *)fg_simulator_peer(rank, barrier))->change(0, -16);
}

template <int COUNT> FG_DEVICE void registers_shrink() {}
template <int COUNT> FG_DEVICE void registers_grow() {}
