/* Graphs from text, for tests that need no plan. */
#pragma once

#include "ops/graph.h"
#include "tests/support/harness.h"

/* `format` gives the graph without its `fusegraph: 1` line. Constants may lack data. */
fg_graph *graph_from_text(const char *format, ...) FG_PRINTF(1);
/* The graph must be refused with a message that holds `message`. */
void assert_graph_refused(const char *text, const char *message);
void assert_message_holds(const char *part);
const fg_value *value_named(const fg_graph *graph, const char *name);
