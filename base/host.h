/* What the host program lends to the library: memory, threads and a log. */
#pragma once

#include <stdatomic.h>

#include "base/shared.h"
#include "base/status.h"

/* The part of a context that every layer may use. It is fg_context's first member, and counts the
 * references to the whole. */
typedef struct fg_host {
    fg_context_options options; /* with `allocate` and `release` filled in, and threads >= 1 */
    struct fg_pool *pool;       /* NULL under the caller's parallel_for or with one thread */
    atomic_int references;
    void (*destroy)(struct fg_host *host);
    bool emulates_amx; /* for tests: kernels without AVX-512 run its solvers, on its C twins */
    fg_shared_set constants; /* by content; see ops/constant.h */
} fg_host;

static inline fg_host *fg_context_host(fg_context *context) { return (fg_host *)context; }

fg_host *fg_host_retain(fg_host *host);
void fg_host_drop(fg_host *host);

/* 256-byte aligned; NULL when memory ran out. Zero bytes still gives a block. */
void *fg_allocate(const fg_host *host, size_t bytes);
void *fg_allocate_zeroed(const fg_host *host, size_t count, size_t size);
void fg_release(const fg_host *host, void *memory);

void fg_log(const fg_host *host, fg_log_level level, const char *format, ...) FG_PRINTF(3);

/* Calls work(argument, item, worker) for each item below `count`. worker < options.threads, and no
 * two calls at once share one. Each worker starts on its own contiguous share, in order, and then
 * takes from the others'. Items must not wait for one another, nor call fg_parallel. They run
 * in the default floating-point state, and some on the caller's stack. */
typedef void fg_work(const void *argument, size_t item, size_t worker);
void fg_parallel(const fg_host *host, size_t count, fg_work *work, const void *argument);

enum { FG_MAX_THREADS = 256 };

double fg_seconds(void); /* a monotonic clock */
