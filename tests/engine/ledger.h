/* An allocator that counts, and fails when told to, with a log that counts warnings. */
#pragma once

#include <stdatomic.h>

#include "tests/support/fixture.h"

typedef struct ledger {
    atomic_long allocations, alive, warnings;
    long fail_at;                   /* the allocation to fail, counting from 1; 0 for none */
    bool persistent;                /* and all after it */
    char warning[FG_MESSAGE_BYTES]; /* the latest */
} ledger;

/* Options for one thread, to which a test may add. */
fg_context_options ledger_options(ledger *book);
fg_context *ledger_context(ledger *book, const char *cache_path);

/* Two convolutions with a pooling between them: several steps, packed weights and a workspace. */
extern const char small_network[];
enum { SMALL_NETWORK_RESULTS = 2 * 4 * 3 * 3 };
