/* How lines are shared out among threads and, where they are long, among work-groups. A
 * configuration is right at every size, but for the limits of a cluster. */
#pragma once

#include "kernels/lines.h"

/* Configuration values: the threads that share a tile, the packs past the first that each holds,
 * how work-groups share a tile too, and the most of them in a cluster. */
enum { MEMBERS, MORE_PACKS, SPLIT, PEERS };
enum { UNSPLIT, THREE_LAUNCHES, TWO_LAUNCHES, CLUSTER };

enum { THREADS = 256 }; /* in a work-group, unless more share a tile */

typedef struct fg_line_division {
    fg_problem problem;
    fg_line_exprs exprs;
    bool across;
    int width;
    int64_t columns, tiles, steps;
} fg_line_division;

void fg_line_divide(const fg_problem *problem, int split, fg_line_division *self);
void fg_line_count_packs(fg_line_division *self, int width);

/* Across lines, each element of a pack has a tally in registers and in shared memory. */
bool fg_line_has_large_tallies(const fg_line_division *cut);
/* Of one element. */
int64_t fg_line_loaded_bytes(const fg_line_division *cut);
int fg_line_threads(int members);
int64_t fg_line_tile_groups(const fg_line_division *cut, int members);
/* The steps of one work-group. */
int64_t fg_line_part_steps(const fg_target *target, const fg_line_division *cut,
                           const fg_config *config);

/* A solver's hooks. */
int fg_line_configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS]);
double fg_line_cost(const fg_task *task, const fg_config *config);
bool fg_line_holds(const fg_task *task, const fg_config *config);
