/* Verifies the steps of a schedule on seeded data, and remembers the verdicts. */
#pragma once

#include "engine/code.h"
#include "engine/verify/mirror.h"

/* What verifying one distinct step found. */
typedef struct fg_verdict {
    fg_hash key;
    const char *solver;
    const char *failure; /* NULL if it passed */
    bool fresh;          /* found by running it, and not in a cache */
} fg_verdict;

/* Start one with its first three fields. */
typedef struct fg_verifier {
    fg_device *device;
    fg_code *code;
    fg_arena *arena;
    fg_table index;
    fg_verdict *verdicts;
    int count;
    fg_mirrors mirrors; /* to be released after the last step */
} fg_verifier;

/* Gives why the step is wrong, or NULL, remembering the answer for equal steps. Its kernels must
 * be compiled. */
fg_status fg_verify_step(fg_verifier *verifier, const fg_schedule *schedule, const fg_step *step,
                         const char **failure);
/* Stores the fresh passes in the cache. */
fg_status fg_verifier_keep(const fg_verifier *verifier);
