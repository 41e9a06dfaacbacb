/* A graph as steps with their solvers and memory. */
#pragma once

#include "fusion/solution.h"

enum { FG_MAX_STREAMS = 6 };

typedef struct fg_step {
    fg_region region;
    fg_parts parts;
    int link_nodes[FG_MAX_LINKS]; /* for a chain, how many of the nodes each link has */
    fg_solution solution;         /* all zero for a step with no parts */
    bool repeats;                 /* an earlier step has the same problems and recipes */
    /* For a step that a fused region fell back to: why, and what refused the whole region. */
    const char *fallback;
    const fg_solution *refused;
    int64_t scratch_bytes, scratch_offset; /* its parts run in turn, and share it */
    /* Steps may run in their order, or in any other in which each waits for those that it
     * `follows`: at most one of each stream, numbered from 1. */
    int stream, follows[FG_MAX_STREAMS];
    int beside; /* how many steps further on the last one is that need not wait for it */
} fg_step;

typedef struct fg_keyed_decision {
    fg_hash key;
    fg_decision decision;
} fg_keyed_decision;

typedef struct fg_schedule {
    fg_request request; /* with the scratch that the workspace limit left for a step */
    fg_layouts layouts;
    fg_step *steps;
    int step_count;
    int64_t workspace_bytes;
    fg_keyed_decision *decisions; /* which, recalled, give this schedule again */
    int decision_count;
    fg_table decided; /* their indices by their keys */
} fg_schedule;

/* Adds to the schedule's decisions. Only the first for equal steps counts. */
fg_status fg_schedule_record(fg_schedule *schedule, const fg_step *step, fg_decision decision);
double fg_schedule_cost(const fg_schedule *schedule); /* estimated microseconds for a run */

/* The launch that names a step, or NULL if it has none. */
const fg_launch *fg_step_main_launch(const fg_step *step);
/* What a decision for the step is stored under. */
fg_hash fg_step_key(const fg_step *step);
/* What tells one kernel from another: its entry point and, on a GPU, its source. */
fg_hash fg_launch_key(const fg_launch *launch);

/* Goes through a step's launches: `for (fg_walk walk = {step}; fg_walk_next(&walk);)`. */
typedef struct fg_walk {
    const fg_step *step;
    int part;
    const fg_launch *launch;
} fg_walk;
bool fg_walk_next(fg_walk *walk);
