/* Runs one launch. Work-groups start in a scrambled order and several are resident at once; within
 * one, waves take turns in a changing order and each runs as far as it can, so that a missing
 * barrier shows. The order depends only on the launch. For one thread at a time. */
#pragma once

#include <stdbool.h>

#include "tests/simulator/device.h"

typedef struct dispatch {
    const fg_simulator_kernel *kernel;
    const char *name;
    const void *parameters;
    fg_simulator_index grid, block;
    unsigned cluster; /* at least 1 */
    unsigned shared_bytes;
    int wave;
} dispatch;

/* False after a fault, which is printed. */
bool fg_waves_run(const dispatch *launch);
