/* A plan, and what the engine's files that build one share. */
#pragma once

#include "engine/program.h"

/* What verifying one distinct step found. */
typedef struct fg_verdict {
    fg_hash key;
    const char *solver;
    const char *failure; /* NULL if it passed */
    bool fresh;          /* found by running it, and not in a cache */
} fg_verdict;

struct fg_plan {
    atomic_int references;
    fg_graph *graph;
    fg_device *device; /* NULL for a named target */
    fg_target target;
    fg_arena arena;
    fg_request request;
    fg_shelf shelf;
    fg_shelf reused; /* decisions that keep a nearby batch's kernels, labelled with their origin */
    fg_code code;

    fg_table verdict_index;
    fg_verdict *verdicts;
    int verdict_count;

    /* Made afresh, in its own arena, each time that a solver fails. */
    fg_arena schedule_arena;
    fg_schedule schedule;

    fg_program program; /* its device is NULL if the plan cannot run */
    fg_step_info *steps;
    const fg_kernel **kernels; /* those of `code` that the schedule uses */
    int kernel_count;
};

/* fg_plan_create in its two halves, so that a saved plan can fill the shelf in between. After a
 * failure of either, destroy *plan. */
fg_status fg_plan_start(fg_graph *graph, const fg_plan_options *options, fg_plan **plan);
fg_status fg_plan_finish(fg_plan *plan);
/* fg_plan_finish up to the point where the steps are settled. */
fg_status fg_plan_settle(fg_plan *plan);

/* Copies and checks the options, and reads the environment's switches. (request.c) */
fg_status fg_request_read(const fg_plan_options *options, fg_arena *arena, fg_request *request);
/* Fills `steps` and `kernels`. (report.c) */
fg_status fg_plan_report(fg_plan *plan);
const char *fg_config_text(fg_arena *arena, const fg_config *config);
/* Where the cache keeps the tuned decision for a step's key. */
fg_hash fg_tuning_key(const fg_plan *plan, fg_hash step_key);
/* Gives why the step is wrong, or NULL, remembering the answer for its twins. (verify.c) */
fg_status fg_plan_verify_step(fg_plan *plan, const fg_step *step, const char **failure);
/* Stores the fresh passes in the cache. */
fg_status fg_plan_keep_verdicts(fg_plan *plan);
/* Fills `reused` for the present schedule; and stores which kernels it uses. (reuse.c) */
fg_status fg_plan_reuse_kernels(fg_plan *plan);
fg_status fg_plan_keep_uses(fg_plan *plan);
