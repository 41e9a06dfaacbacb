/* Running a check at every feature level. A level that this processor lacks repeats a lower one. */
#pragma once

#include "base/random.h"
#include "tests/support/harness.h"

/* Checks that the graph is one step on the solver `name`, in each of its configurations. */
#define CHECK_LEVEL(level, name, ...)                                                      \
    check_graph(                                                                           \
        &(check_options){                                                                  \
            .where = level_name(level), .solver = name, .every_config = true, .steps = 1}, \
        __VA_ARGS__)
#define CHECK_LEVELS(...)                                \
    for (int level_ = 0; level_ < LEVEL_COUNT; level_++) \
    CHECK_LEVEL(level_, __VA_ARGS__)

enum { LEVEL_COUNT = 3 };

static inline const char *level_name(int level)
{
    return level == 0 ? "cpu:portable" : level == 1 ? "cpu:avx2" : "cpu";
}

/* For fg_context_options.masked_cpu_features. */
static inline unsigned level_mask(int level)
{
    return level == 0 ? ~0u : level == 1 ? ~(unsigned)LOWER_VECTORS : 0;
}

/* From `low` to `high`, both included. */
static inline int pick(uint64_t *seed, int low, int high)
{
    return low + (int)fg_random_below(seed, high - low + 1);
}
