/* On the CPU, 16-bit tensors between steps are f32, unless a product is faster with them as they
 * are. */
#include <string.h>

#include "fusion/rewrite/rewrite.h"
#include "tests/rewrite/rewriting.h"

static const char network[] =
    "inputs: {x: {shape: [1, 16, 8, 8], dtype: %s}}\n"
    "constants: {w: {shape: [16, 16, 3, 3], dtype: %s}, d: {shape: [16, 1, 3, 3], dtype: %s},\n"
    "  p: {shape: [16, 16, 1, 1], dtype: %s}}\n"
    "nodes: [{op: conv, in: [x, p], out: a}, {op: pad, in: a, out: b, pad: [1, 1], axes: [3], "
    "value: 0.5},\n"
    "  {op: conv, in: [b, w], out: c, pad: 1}, {op: conv, in: [c, d], out: e, groups: 16},\n"
    "  {op: conv, in: [e, p], out: f}, {op: cast, in: f, out: g, to: %s},\n"
    "  {op: max_pool, in: g, out: h, kernel: 2}, {op: transpose, in: h, out: y}]\n"
    "outputs: [y]\n";

#define NETWORK(type) network, type, type, type, type, type

/* `wide` has the names, of one letter each, of the tensors that must have become f32. */
static void check_widened(const char *type, fg_bf16_products products, const char *wide)
{
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_graph *graph = parse_graph(context, NETWORK(type));
    fg_arena arena = {graph->host};
    const fg_graph *planned;
    const fg_rewriting how = {
        .optimizes = true, .for_cpu = true, .widens = true, .bf16_products = products};
    assert_ok(fg_rewrite(graph, how, &arena, &planned));
    for (const fg_node *node = planned->nodes; node < planned->nodes + planned->node_count;
         node++) {
        const fg_value *result = &planned->values[node->out[0]];
        if (!result->is_computed)
            assert_int_equal(result->tensor.dtype == FG_F32,
                             strstr(wide, result->tensor.name) != NULL);
        if (node->family == FG_FAMILY_CONV)
            assert_int_equal(fg_node_operand(planned, node, 0)->dtype,
                             fg_node_operand(planned, node, 1)->dtype);
    }
    fg_arena_release(&arena);
    fg_graph_destroy(&graph);
    fg_context_destroy(&context);
}

static void inner_tensors_become_f32(void **state)
{
    (void)state;
    check_widened("f16", FG_BF16_DENSE, "abcef");
    check_widened("bf16", FG_BF16_NEVER, "abcef");
    check_widened("bf16", FG_BF16_POINTWISE, "abcf");
    check_widened("bf16", FG_BF16_DENSE, "cf");
}

static void results_agree(void **state)
{
    (void)state;
    check_rewrite(NULL, NETWORK("f16"));
    check_rewrite(NULL, NETWORK("bf16"));
    check_graph(&(check_options){"cpu:amx-twins"}, NETWORK("bf16"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(inner_tensors_become_f32),
                                       cmocka_unit_test(results_agree)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
