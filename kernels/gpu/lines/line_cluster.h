// Joins the tallies of a cluster's work-groups, each of which has a part of the same lines.
#pragma once

#include "kernels/gpu/gemm/ptx_hopper.h"
#include "kernels/gpu/lines/line_tally.h"

// Lives in shared memory. Every thread of the cluster calls open() and then join_parts(), once.
// Each work-group posts its tallies to all, so none ends while another still needs its memory.
template <class Partition, int N> struct Exchange {
    // Neighbours can join the posts within their wave.
    typedef Partitions<THREADS, Partition::spacing == 1 ? FG_MOST_PEERS : MEMBERS,
                       Partition::spacing == 1>
        Readers;
    union Post {
        Pack<u32, 4> words[FG_TALLY_BYTES / 16];
        Tally tally;
    };

    Post posts[N][FG_MOST_PEERS][Partition::count];
    u64 arrival;

    FG_DEVICE void open(int parts)
    {
        if (threadIdx.x == 0) {
            barrier_create(&arrival, 1);
            barrier_arrive_expecting(&arrival, N * parts * Partition::count * FG_TALLY_BYTES);
            barriers_publish();
        }
        cluster_arrive();
    }

    // Takes the joined tallies of this part. All join the parts in one order, to the same bits.
    FG_DEVICE void join_parts(int part, int parts, Tally (&tallies)[N])
    {
        const int own = Partition::partition(), reader = Readers::member();
        cluster_wait();
        if (Partition::member() < parts)
#pragma unroll
            for (int line = 0; line < N; line++) {
                Post post = {};
                post.tally = tallies[line];
#pragma unroll
                for (int i = 0; i < FG_TALLY_BYTES / 16; i++)
                    peer_store(Partition::member(), &posts[line][part][own].words[i], &arrival,
                               post.words[i]);
            }
        barrier_wait(&arrival, 0);
#pragma unroll
        for (int line = 0; line < N; line++)
            tallies[line] = reader < parts ? posts[line][reader][own].tally : empty_tally();
        join<Readers>(tallies);
    }
};
