/* The differential harness: a graph in YAML is planned, run on seeded data between guard bytes, and
 * compared with the reference at every element. Failures are cmocka's. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/integer.h"
#include "base/status.h"

enum { LOWER_VECTORS = FG_CPU_AVX2 | FG_CPU_NEON | FG_CPU_DOTPROD }; /* what "cpu:avx2" keeps */

typedef struct check_options {
    /* "cpu"; "cpu:avx2" or "cpu:portable" under a feature mask; "cpu:amx-twins"; a GPU target, such
     * as "gfx908", which runs in the wave simulator; or a real device, "hip" or "cuda". */
    const char *where;
    const char *solver; /* must fit, and must be what runs */
    fg_math math;
    bool wide_offsets;
    bool every_config;       /* run each of the solver's configurations, not just the cheapest */
    bool may_not_fit;        /* give false instead of failing if the solver does not apply */
    int steps;               /* if not 0, the number of steps that the plan must have */
    int threads;             /* 0: three */
    int64_t workspace_limit; /* 0: none */
} check_options;

/* `format` gives the graph without its `fusegraph: 1` line. Constants without values are seeded.
 * With FUSEGRAPH_TEST_DEVICE set (to "cuda" or "hip"), GPU targets run on that device instead, and
 * a solver that does not apply there is passed over. FUSEGRAPH_TEST_PASS_OVER lists masked CPU
 * levels to leave out, where time is short. Gives false if the solver did not apply. */
bool check_graph(const check_options *options, const char *format, ...) FG_PRINTF(2);

/* For a configuration that suits one target alone, and that the solver need not offer: the device
 * that is that target. If FUSEGRAPH_TEST_DEVICE is any other card, it checks the configurations
 * that are offered there instead, and gives NULL. */
const char *device_for_pinned(const check_options *options, const char *text);
