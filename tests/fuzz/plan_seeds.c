/* plan_seeds FOLDER GRAPH...: saves plans to start from. Only the release that saved a plan reads
 * its decisions, so stored seeds would go stale. */
#include <limits.h>
#include <stdio.h>

#include "tests/fuzz/fuzz.h"

static fg_status save(const char *graph_path, const fg_plan_options *place, const char *path)
{
    fg_graph *graph = NULL;
    fg_plan *plan = NULL;
    fg_status status = fg_graph_load(fuzz_context(), graph_path,
                                     FG_LOAD_OPTIONS(.allow_missing_data = true), &graph);
    if (status == FG_OK)
        status = fg_plan_create(graph, place, &plan);
    if (status == FG_OK)
        status = fg_plan_save(plan, path);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    return status;
}

int main(int count, char **words)
{
    for (int i = 2; i < count; i++) {
        for (int place = 0; place < FUZZ_PLACE_COUNT; place++) {
            char path[PATH_MAX];
            snprintf(path, sizeof path, "%s/seed-%d-%d", words[1], i, place);
            if (save(words[i], &fuzz_places[place], path) != FG_OK) {
                fprintf(stderr, "%s: %s\n", words[i], fg_last_error());
                return 1;
            }
        }
    }
    return 0;
}
