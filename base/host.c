#include "base/host.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum { ALIGNMENT = 256 };

fg_host *fg_host_retain(fg_host *host)
{
    atomic_fetch_add(&host->references, 1);
    return host;
}

void fg_host_drop(fg_host *host)
{
    if (host && atomic_fetch_sub(&host->references, 1) == 1)
        host->destroy(host);
}

void *fg_allocate(const fg_host *host, size_t bytes)
{
    if (bytes > PTRDIFF_MAX)
        return NULL;
    size_t rounded = bytes ? (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT : ALIGNMENT;
    return host->options.allocate(host->options.user, rounded, ALIGNMENT);
}

void *fg_allocate_zeroed(const fg_host *host, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    void *memory = fg_allocate(host, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void fg_release(const fg_host *host, void *memory)
{
    if (memory)
        host->options.release(host->options.user, memory);
}

void fg_log(const fg_host *host, fg_log_level level, const char *format, ...)
{
    if (!host->options.log)
        return;
    char message[FG_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    host->options.log(host->options.user, level, message);
}

typedef struct share {
    alignas(64) atomic_size_t next;
    size_t end;
} share;

typedef struct loop {
    fg_work *work;
    const void *argument;
    size_t workers;
    share shares[FG_MAX_THREADS];
} loop;

static void run_worker(void *argument, size_t worker)
{
    loop *self = argument;
    for (size_t i = 0; i < self->workers; i++) {
        share *from = &self->shares[(worker + i) % self->workers];
        size_t item;
        while ((item = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed)) < from->end)
            self->work(self->argument, item, worker);
    }
}

void fg_parallel(const fg_host *host, size_t count, fg_work *work, const void *argument)
{
    size_t threads = (size_t)host->options.threads;
    size_t workers = count < threads ? count : threads;
    if (workers <= 1) {
        for (size_t item = 0; item < count; item++)
            work(argument, item, 0);
        return;
    }
    loop self;
    self.work = work;
    self.argument = argument;
    self.workers = workers;
    for (size_t i = 0; i < workers; i++) {
        atomic_init(&self.shares[i].next, count * i / workers);
        self.shares[i].end = count * (i + 1) / workers;
    }
    host->options.parallel_for(host->parallel_user, workers, run_worker, &self);
}

double fg_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
