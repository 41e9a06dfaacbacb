/* The graph reader, and the builder and shape inference behind it. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    /* Overriding the weights file keeps the input from choosing a path to open. */
    const fg_load_options *options = FG_LOAD_OPTIONS(.weights = WEIGHTS, .allow_missing_data = true,
                                                     .float_type = bytes % 4 ? FG_F32 : FG_F16);
    fg_graph *graph = NULL;
    fuzz_succeeded(
        fg_graph_parse(fuzz_context(), (const char *)data, bytes, "fuzz", options, &graph));
    fg_graph_destroy(&graph);
    return 0;
}
