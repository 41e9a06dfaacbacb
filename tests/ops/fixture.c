#include "tests/ops/fixture.h"

#include <stdio.h>
#include <string.h>

enum { TEXT_BYTES = 4096 };

static fg_status parse(const char *body, fg_graph **graph)
{
    char text[TEXT_BYTES + 16];
    int length = snprintf(text, sizeof text, "fusegraph: 1\n%s", body);
    fg_context *context;
    assert_int_equal(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context), FG_OK);
    fg_status status = fg_graph_parse(context, text, (size_t)length, "test.yaml",
                                      FG_LOAD_OPTIONS(.allow_missing_data = true), graph);
    fg_context_destroy(&context);
    return status;
}

fg_graph *graph_from_text(const char *format, ...)
{
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fg_graph *graph = NULL;
    if (parse(text, &graph) != FG_OK)
        fail_msg("%s\n%s", fg_last_error(), text);
    return graph;
}

void assert_message_holds(const char *part)
{
    if (!strstr(fg_last_error(), part))
        fail_msg("\"%s\" does not hold \"%s\"", fg_last_error(), part);
}

void assert_graph_refused(const char *text, const char *message)
{
    fg_graph *graph = NULL;
    if (parse(text, &graph) != FG_ERROR_GRAPH)
        fail_msg("not refused as an invalid graph:\n%s", text);
    assert_message_holds(message);
}

const fg_value *value_named(const fg_graph *graph, const char *name)
{
    int index = fg_graph_find(graph, name);
    assert_true(index >= 0);
    return &graph->values[index];
}
