#include "tests/engine/ledger.h"

#include <stdio.h>
#include <stdlib.h>

const char small_network[] = "inputs: {x: {shape: [2, 4, 6, 6]}}\n"
                             "constants: {w: {shape: [4, 4, 3, 3]}, u: {shape: [4, 4, 1, 1]}, b: "
                             "{shape: [4]}, v: {shape: [4]}}\n"
                             "nodes:\n"
                             "- {op: conv, in: [x, w], out: c, pad: 1}\n"
                             "- {op: batchnorm, in: [c, b, b, b, v], out: n, epsilon: 0.001}\n"
                             "- {op: gelu, in: n, out: g, approximate: tanh}\n"
                             "- {op: max_pool, in: g, out: p, kernel: 2, fuse: false}\n"
                             "- {op: conv, in: [p, u], out: y}\n"
                             "outputs: {y: {layout: channels_last}}\n";

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    ledger *book = user;
    long number = ++book->allocations;
    if (book->fail_at && (number == book->fail_at || (book->persistent && number > book->fail_at)))
        return NULL;
    book->alive++;
    return aligned_alloc(alignment, bytes);
}

static void release(void *user, void *memory)
{
    ((ledger *)user)->alive--;
    free(memory);
}

static void keep_warning(void *user, fg_log_level level, const char *message)
{
    ledger *book = user;
    if (level != FG_LOG_WARNING)
        return;
    book->warnings++;
    snprintf(book->warning, sizeof book->warning, "%s", message);
}

fg_context_options ledger_options(ledger *book)
{
    return *FG_CONTEXT_OPTIONS(.user = book, .allocate = allocate, .release = release,
                               .log = keep_warning, .threads = 1);
}

fg_context *ledger_context(ledger *book, const char *cache_path)
{
    fg_context_options options = ledger_options(book);
    options.cache_path = cache_path;
    fg_context *context;
    assert_ok(fg_context_create(&options, &context));
    return context;
}
