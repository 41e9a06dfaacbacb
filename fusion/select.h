/* Selection: which solver and configuration run a step, and why not the others. */
#pragma once

#include "fusion/lower.h"
#include "kernels/solver.h"

/* A solver that failed on a region. It is kept from every region that shares a node with it. */
typedef struct fg_ban {
    const struct fg_ban *next;
    const fg_solver *solver;
    const char *reason;
} fg_ban;

/* A choice as tuning and saved plans store it. It is checked again before it is used. */
typedef struct fg_decision {
    char solver[64];  /* empty: run the region's nodes one by one */
    fg_config config; /* of the main part */
} fg_decision;

typedef struct fg_solution {
    const fg_solver *solver; /* NULL if none is left */
    fg_config *configs;      /* for each part */
    fg_recipe *recipes;
    double cost;
    double least_cost; /* of what would be chosen without a stored decision */
    bool insisted;     /* asked for by name, or preferred by the architecture's rules */
    const char *reason;
    fg_rejection *rejected;
    int rejected_count;
} fg_solution;

/* The environment's counterparts of MIOpen's switches. */
typedef struct fg_switches {
    bool no_assembly, no_fused_winograd;
    int64_t multipass_scratch; /* 0: no limit */
} fg_switches;

typedef struct fg_request {
    const fg_target *target;
    fg_plan_options options;
    fg_switches switches;
    const fg_solver *(*solver_at)(int index);
    int64_t scratch_limit;
    const fg_ban **bans; /* a list for each node, or NULL */
    /* Gives where a stored decision for these problems came from, or NULL. May be NULL itself. */
    const char *(*recall)(void *user, fg_hash key, fg_decision *decision);
    void *user;
} fg_request;

/* Whether some solver is banned from one of the region's nodes. */
bool fg_request_bans(const fg_request *request, fg_region region);

/* `name` may be the solver's, its algorithm's or "assembly", in any letter case. */
bool fg_solver_is_named(const fg_solver *solver, const char *name);
const fg_solver *fg_solver_find(const fg_request *request,
                                const char *name); /* the first, or NULL */

/* Chooses by cost, unless `decision` (which came from `origin`) is given and still holds. */
fg_status fg_select(const fg_request *request, fg_region region, const fg_parts *parts,
                    const fg_decision *decision, const char *origin, fg_arena *arena,
                    fg_solution *solution);

/* Every solver and configuration that the request allows for a step, cheapest first. */
typedef struct fg_candidate {
    fg_decision decision;
    double cost;
} fg_candidate;
fg_status fg_select_all(const fg_request *request, fg_region region, const fg_parts *parts,
                        fg_arena *arena, fg_candidate **candidates, int *count);

/* Builds a decision without asking whether the solver would offer that configuration: for a step
 * again at a smaller size, or for one of fg_select_all's. The solver must still apply. */
fg_status fg_select_pinned(const fg_request *request, const fg_parts *parts,
                           const fg_decision *decision, fg_arena *arena, fg_solution *solution);

fg_decision fg_solution_decision(const fg_solution *solution, const fg_parts *parts);
