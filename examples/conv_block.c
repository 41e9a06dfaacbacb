/* Convolution, bias, batchnorm and ReLU, fused into one step and run on the CPU. */
#include <fusegraph.h>
#include <stdio.h>

#define CHECK(call) \
    if (call)       \
    return fprintf(stderr, "%s\n", fg_last_error()), 1

int main(void)
{
    float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[] = {1, 0, 0, 1}, y[4];
    const char *names[] = {"b", "scale", "shift", "mean", "var"};
    float values[] = {1, 3, 0.5f, 8, 4};
    fg_context *context;
    fg_graph *graph;
    fg_plan *plan;
    fg_execution *execution;

    CHECK(fg_context_create(NULL, &context));
    CHECK(fg_graph_create(context, "conv_block", &graph));
    CHECK(fg_graph_add_input(graph, FG_TENSOR(.name = "x", .rank = 4, .shape = {1, 1, 3, 3})));
    CHECK(fg_graph_add_constant(
        graph, FG_TENSOR(.name = "w", .rank = 4, .shape = {1, 1, 2, 2}, .data = w)));
    for (int i = 0; i < 5; i++)
        CHECK(fg_graph_add_constant(
            graph, FG_TENSOR(.name = names[i], .rank = 1, .shape = {1}, .data = &values[i])));
    CHECK(fg_graph_add_node(graph, FG_NODE(.op = "conv", FG_NAMES("x", "w"), FG_NAMES("c"))));
    CHECK(fg_graph_add_node(graph, FG_NODE(.op = "bias", FG_NAMES("c", "b"), FG_NAMES("d"))));
    CHECK(fg_graph_add_node(
        graph,
        FG_NODE(.op = "batchnorm", FG_NAMES("d", "scale", "shift", "mean", "var"), FG_NAMES("e"))));
    CHECK(fg_graph_add_node(graph, FG_NODE(.op = "relu", FG_NAMES("e"), FG_NAMES("y"))));
    CHECK(fg_graph_add_output(graph, "y", FG_LAYOUT_DEFAULT));

    CHECK(fg_plan_create(graph, FG_PLAN_OPTIONS(.device = "cpu"), &plan));
    CHECK(fg_execution_create(plan, &execution));
    CHECK(fg_execution_bind(execution, "x", x));
    CHECK(fg_execution_bind(execution, "y", y));
    CHECK(fg_execution_run(execution, NULL));
    const fg_step_info *step = fg_plan_step(plan, 0);
    printf("%zu nodes by %s: %.2f %.2f %.2f %.2f\n", step->node_count, step->solver, y[0], y[1],
           y[2], y[3]);

    fg_execution_destroy(&execution);
    fg_plan_destroy(&plan);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}
