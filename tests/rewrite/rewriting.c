#include "tests/rewrite/rewriting.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "fusion/rewrite/rewrite.h"
#include "ops/reference.h"

/* Every value, computed node by node and rounded to its type. `user` gives the inputs their data.
 */
static fg_tensor *evaluate(const fg_graph *graph, const fg_graph *user, fg_arena *arena)
{
    fg_tensor *known = FG_NEW(arena, fg_tensor, graph->value_count);
    for (int i = 0; i < graph->value_count; i++) {
        known[i] = graph->values[i].tensor;
        if (graph->values[i].source != FG_FROM_INPUT)
            continue;
        void *data = fg_arena_allocate(arena, fg_tensor_bytes(&known[i]), 1);
        assert_ok(fg_graph_random_input(user, known[i].name, data));
        known[i].data = data;
    }
    for (int index = 0; index < graph->node_count; index++) {
        const fg_node *node = &graph->nodes[index];
        fg_reference *reference;
        assert_ok(
            fg_reference_create(graph, &index, 1, known, FG_MATH_EXACT, 1, arena, &reference));
        for (int i = 0; i < node->out_count; i++) {
            fg_tensor *result = &known[node->out[i]];
            void *data = fg_arena_allocate(arena, fg_tensor_bytes(result), 1);
            int64_t at[FG_MAX_RANK] = {0};
            for (bool more = fg_tensor_count(result); more;
                 more = fg_advance(at, result->shape, result->rank)) {
                fg_expected element = fg_reference_at(reference, 0, node->out[i], at);
                fg_element_write(result->dtype, data, fg_offset(result->strides, at, result->rank),
                                 fg_is_float(result->dtype) ? element.value
                                                            : (double)element.integer);
            }
            result->data = data;
        }
    }
    return known;
}

static double element_at(const fg_tensor *tensor, const int64_t *at)
{
    return fg_element_read(tensor->dtype, tensor->data,
                           fg_offset(tensor->strides, at, tensor->rank));
}

static void assert_agree(const fg_tensor *got, const fg_tensor *wanted, const char *what,
                         const char *text)
{
    double tolerance = wanted->dtype == FG_F32    ? 2e-5
                       : wanted->dtype == FG_F16  ? 1e-2
                       : wanted->dtype == FG_BF16 ? 8e-2
                                                  : 0;
    double step = fg_is_byte(wanted->dtype);
    double largest = 0;
    int64_t at[FG_MAX_RANK] = {0};
    for (int pass = 0; pass < 2 && fg_tensor_count(wanted); pass++) {
        do {
            double a = element_at(got, at), b = element_at(wanted, at);
            largest = isfinite(b) ? fmax(largest, fabs(b)) : largest;
            if (pass &&
                !(a == b || (isnan(a) && isnan(b)) || fabs(a - b) <= tolerance * largest + step))
                fail_msg("%s gives %g for %g in '%s' at %s\n%s", what, a, b, wanted->name,
                         fg_show_sizes(at, wanted->rank).text, text);
        } while (fg_advance(at, wanted->shape, wanted->rank));
    }
}

static int check_plan(fg_graph *graph, const char *where, const fg_tensor *wanted, fg_arena *arena,
                      const char *text)
{
    fg_plan *plan;
    if (fg_plan_create(graph, FG_PLAN_OPTIONS(.device = device_for(where)), &plan) != FG_OK)
        fail_msg("%s\n%s", fg_last_error(), text);
    runner run = runner_open(plan);
    fg_device *device = fg_plan_device(plan);
    assert_ok(fg_execution_run(run.execution, NULL));
    assert_ok(fg_device_wait(device, NULL));
    for (int i = 0; i < graph->output_count; i++) {
        fg_tensor got = wanted[graph->outputs[i]];
        void *data = fg_arena_take(arena, fg_tensor_bytes(&got));
        assert_ok(fg_device_download(device, data, run.memory[run.input_count + i],
                                     fg_tensor_bytes(&got)));
        got.data = data;
        assert_agree(&got, &wanted[graph->outputs[i]], where, text);
    }
    if (fg_execution_verify(run.execution, NULL, NULL) != FG_OK)
        fail_msg("%s\n%s", fg_last_error(), text);
    int launches = 0;
    const fg_step_info *step;
    for (size_t i = 0; (step = fg_plan_step(plan, i)); i++) {
        launches += (int)step->launches;
        for (size_t j = 0; j < step->rejected_count; j++)
            if (strstr(step->rejected[j].reason, "failed verification"))
                fail_msg("%s: %s\n%s", step->rejected[j].solver, step->rejected[j].reason, text);
    }
    runner_close(&run);
    fg_plan_destroy(&plan);
    return launches;
}

static void check_graphs(const fg_graph *graph, const char *ops, const fg_tensor *wanted,
                         fg_arena *arena, const char *text)
{
    const fg_graph *rewritten;
    const fg_rewriting how = {
        .optimizes = true, .for_cpu = true, .widens = true, .avoids_subnormals = true};
    assert_ok(fg_rewrite(graph, how, arena, &rewritten));
    fg_text listed = {arena};
    for (const fg_node *node = rewritten->nodes; node < rewritten->nodes + rewritten->node_count;
         node++)
        fg_text_add(&listed, "%s%s%s", listed.length ? " " : "", node->info.op,
                    rewritten->values[node->out[0]].is_computed ? "*" : "");
    const char *became = listed.data ? listed.data : "";
    if (ops && strcmp(ops, became) != 0)
        fail_msg("became '%s', not '%s'\n%s", became, ops, text);
    const fg_tensor *got = evaluate(rewritten, graph, arena);
    for (int i = 0; i < graph->output_count; i++)
        assert_agree(&got[graph->outputs[i]], &wanted[graph->outputs[i]], listed.data, text);
}

static int check(const char *where, bool rewrite, const char *ops, const char *text)
{
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_graph *graph = parse_graph(context, "%s", text);
    fg_arena arena = {graph->host};
    const fg_tensor *wanted = evaluate(graph, graph, &arena);
    if (rewrite)
        check_graphs(graph, ops, wanted, &arena, text);
    int launches = check_plan(graph, where, wanted, &arena, text);
    fg_arena_release(&arena);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
    return launches;
}

void check_rewrite(const char *ops, const char *format, ...)
{
    char text[GRAPH_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    check("cpu", true, ops, text);
}

int check_whole_plan(const char *where, const char *text)
{
    return check(where, false, NULL, text);
}
