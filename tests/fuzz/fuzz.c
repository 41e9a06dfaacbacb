#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>

const fg_plan_options fuzz_places[FUZZ_PLACE_COUNT] = {
    {.size = sizeof(fg_plan_options), .device = "cpu", .verification = FG_VERIFY_OFF},
    {.size = sizeof(fg_plan_options), .target = "gfx908"},
    {.size = sizeof(fg_plan_options), .target = "sm_90"}};

static void *allocate(void *user, size_t bytes, size_t alignment)
{
    (void)user;
    return bytes > 32 << 20 ? NULL : aligned_alloc(alignment, bytes);
}

static void release(void *user, void *memory)
{
    (void)user;
    free(memory);
}

fg_context *fuzz_context(void)
{
    static fg_context *context;
    const fg_context_options *options =
        FG_CONTEXT_OPTIONS(.allocate = allocate, .release = release, .threads = 1);
    if (!context && fg_context_create(options, &context) != FG_OK)
        abort();
    return context;
}

bool fuzz_succeeded(fg_status status)
{
    if (status != FG_OK && (!*fg_last_error() || status > FG_ERROR_UNAVAILABLE)) {
        fprintf(stderr, "status %d: %s\n", (int)status, fg_last_error());
        abort();
    }
    return status == FG_OK;
}
