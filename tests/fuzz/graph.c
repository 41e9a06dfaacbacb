/* The graph reader, and the builder, shape inference and planner behind it. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    /* Overriding the weights file keeps the input from choosing a path to open. */
    const fg_load_options *options =
        FG_LOAD_OPTIONS(.weights = "tests/files/data/version1.safetensors",
                        .allow_missing_data = true, .float_type = bytes % 4 ? FG_F32 : FG_F16);
    fg_graph *graph = NULL;
    fg_plan *plan = NULL;
    if (fuzz_succeeded(
            fg_graph_parse(fuzz_context(), (const char *)data, bytes, "fuzz", options, &graph)))
        fuzz_succeeded(fg_plan_create(graph, &fuzz_places[bytes % FUZZ_PLACE_COUNT], &plan));
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    return 0;
}
