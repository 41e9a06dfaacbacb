/* A small seeded generator (SplitMix64): the state is any 64-bit number. */
#pragma once

#include <stdint.h>

static inline uint64_t fg_random(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15u;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebu;
    return bits ^ (bits >> 31);
}

static inline int64_t fg_random_below(uint64_t *state, int64_t limit)
{
    return (int64_t)(fg_random(state) % (uint64_t)limit);
}
