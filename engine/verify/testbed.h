/* A testbed: one step's nodes on seeded data, in buffers of their own between guard bytes.
 * Verification and tuning run their candidates in it. */
#pragma once

#include "engine/code.h"
#include "engine/verify/mirror.h"

/* The first is NaN in every float type; the second is a large number. */
enum { FG_GUARD_BYTES = 1024, FG_FIRST_GARBAGE = 0xff, FG_SECOND_GARBAGE = 0x5a };

typedef struct fg_testbed {
    fg_device *device;
    fg_code *code;
    const fg_schedule *schedule; /* the one that has the step */
    const fg_step *step;
    fg_arena arena;
    fg_graph graph;
    bool shrunk;
    /* Every input and output lies in one block of the device's, which has a copy on the host. */
    int64_t *offsets; /* for each value */
    size_t bytes;
    char *memory, *host_copy;
    fg_mirrors own, *mirrors; /* that hold the host's copies */
    bool ready_for_timing;
} fg_testbed;

/* Under `shrink`, a large step is cut down as far as its own configuration holds and runs the same
 * kernels. The host's copies are kept in `mirrors`, unless that is NULL. Close the testbed even
 * after a failure. */
fg_status fg_testbed_open(fg_testbed *testbed, fg_device *device, fg_code *code,
                          const fg_schedule *schedule, const fg_step *step, bool shrink,
                          fg_mirrors *mirrors);
void fg_testbed_close(fg_testbed *testbed);

/* Schedules the testbed's graph under a decision or, for NULL, as the step itself runs. To run it,
 * add it to the testbed's code and compile. */
fg_status fg_testbed_schedule(fg_testbed *testbed, const fg_decision *decision,
                              fg_schedule *schedule);

static inline bool fg_testbed_holds(const fg_value *value)
{
    return value->source == FG_FROM_INPUT || value->is_output;
}

/* Fills the constants and the host's copy of the block for a round; see seed.h. */
void fg_testbed_seed(fg_testbed *testbed, int round);

/* ---- trial.c ---- */

/* Runs the schedule at least twice, over different garbage. The results must agree with the
 * reference and with each other, which shows that every one was written, and nothing else may
 * change. */
fg_status fg_testbed_verify(fg_testbed *testbed, const fg_schedule *schedule, bool sampled);
/* Runs the schedule once on what the constants and the host's copy hold, and leaves the results in
 * that copy. */
fg_status fg_testbed_run(fg_testbed *testbed, const fg_schedule *schedule);
fg_status fg_testbed_time(fg_testbed *testbed, const fg_schedule *schedule, double seconds,
                          double *median_us);
