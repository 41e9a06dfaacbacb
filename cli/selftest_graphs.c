/* In these graphs $ stands for a type, and N for a batch size. */
#include <stdio.h>
#include <string.h>

#include "cli/selftest.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define TENSOR(name, shape) #name ": {shape: [" shape "], dtype: $}"
#define FIRST(shape) TENSOR(x, shape)
#define LAST(shape) "x: {shape: [" shape "], dtype: $, layout: nhwc}"
#define GRAPH(inputs, constants, nodes) \
    "inputs: {" inputs "}, constants: {" constants "}, nodes: [" nodes "], outputs: [y]"
#define NODE(op, in, out, more) "{op: " #op ", in: [" in "], out: " #out more "}"
#define ONE(x, op, more) GRAPH(x, "", NODE(op, "x", y, more))

// clang-format off
#define CONV(x, weights, more) GRAPH(x, TENSOR(w, weights), NODE(conv, "x, w", y, more))
#define BLOCK(x, weights, more) \
    GRAPH(x, TENSOR(w, weights), NODE(conv, "x, w", c, more) ", " NODE(relu, "c", y, ""))
#define TWO(x, first, second, more) \
    GRAPH(x, TENSOR(v, first) ", " TENSOR(w, second), \
          NODE(conv, "x, v", c, "") ", " NODE(relu, "c", d, "") ", " NODE(conv, "d, w", y, more))
#define INVERTED(x, narrow, wide) \
    GRAPH(x, TENSOR(u, #wide ", " #narrow ", 1, 1") ", " TENSOR(v, #wide ", 1, 3, 3") ", " \
             TENSOR(w, #narrow ", " #wide ", 1, 1"), \
          NODE(conv, "x, u", a, "") ", " NODE(relu, "a", b, "") ", " \
          NODE(conv, "b, v", c, ", pad: 1, groups: " #wide) ", " NODE(relu, "c", d, "") ", " \
          NODE(conv, "d, w", y, ""))
#define BATCHNORM(shape, mode) \
    GRAPH(FIRST("2, 8, 5, 7"), "p: {shape: [" shape "]}, v: {shape: [" shape "]}", \
          NODE(batchnorm, "x, p, p, p, v", y, ", mode: " mode))
#define TRAIN(shape, mode) \
    GRAPH(LAST("4, 8, 5, 7"), "p: {shape: [" shape "]}", \
          NODE(batchnorm_train, "x, p, p", y, ", mode: " mode))
#define BACKWARD(shape, mode) \
    GRAPH(LAST("4, 8, 5, 7") ", " TENSOR(z, "4, 8, 5, 7"), "p: {shape: [" shape "]}", \
          NODE(batchnorm_backward, "x, z, p, p, p", y, ", mode: " mode))
#define PAIR(op, x, other) GRAPH(FIRST(x) ", " TENSOR(z, other), "", NODE(op, "x, z", y, ""))
#define ATTENTION(queries, keys) \
    GRAPH(FIRST(queries) ", " TENSOR(k, keys) ", " TENSOR(v, keys), "", \
          NODE(attention, "x, k, v", y, ""))

/* Their sizes leave partial tiles. tests/cli/selftest.c fails if a solver takes none of them. */
static const char *const cases[] = {
    BLOCK(LAST("2, 32, 9, 11"), "48, 32, 3, 3", ", pad: 1"),
    BLOCK(FIRST("2, 32, 9, 11"), "48, 32, 1, 1", ""),
    CONV(FIRST("2, 16, 9, 11"), "24, 16, 3, 3", ", pad: 1"),
    BLOCK(FIRST("2, 3, 19, 23"), "32, 3, 3, 3", ", pad: 1, stride: 2"),
    GRAPH(FIRST("2, 3, 19, 23"), TENSOR(w, "32, 3, 3, 3"),
          NODE(conv, "x, w", c, ", pad: 1, stride: 2") ", "
          NODE(max_pool, "c", y, ", kernel: 3, stride: 2, pad: 1")),
    BLOCK(LAST("2, 32, 9, 11"), "32, 1, 3, 3", ", pad: 1, groups: 32"),
    BLOCK(FIRST("2, 64, 8, 16"), "64, 16, 3, 3", ", pad: 1, groups: 4"),
    TWO(LAST("2, 16, 9, 11"), "64, 16, 1, 1", "64, 1, 3, 3", ", pad: 1, groups: 64"),
    TWO(LAST("2, 32, 9, 11"), "128, 32, 1, 1", "32, 128, 1, 1", ""),
    INVERTED(LAST("2, 16, 9, 11"), 16, 64),
    CONV(LAST("2, 24, 9, 11"), "3, 24, 3, 3", ", pad: 1"),
    BLOCK("x: {shape: [2, 24, 75], dtype: $, layout: channels_last}", "40, 24, 7", ", pad: 6, dilation: 2"),
    ONE(FIRST("2, 3, 19, 23"), avg_pool, ", kernel: 3, stride: 2, pad: 1"),
    ONE(FIRST("3, 1001"), gelu, ""),
    BATCHNORM("8", "spatial"),
    BATCHNORM("8, 5, 7", "per_activation"),
    TRAIN("8", "spatial"),
    TRAIN("8, 5, 7", "per_activation"),
    GRAPH(LAST("2, 32, 9, 11"), TENSOR(w, "48, 32, 3, 3") ", p: {shape: [48]}",
          NODE(conv, "x, w", c, ", pad: 1") ", " NODE(batchnorm_train, "c, p, p", y, "")),
    BACKWARD("8", "spatial"),
    BACKWARD("8, 5, 7", "per_activation"),
    ONE(LAST("2, 24, 9, 11"), max_pool, ", kernel: 3, stride: 2, pad: 1"),
    ONE(FIRST("37, 45"), cumsum, ", axis: 1"),
    ONE(FIRST("37, 45"), cumsum, ", axis: 0"),
    ONE(FIRST("2, 33001"), cumsum, ", axis: 1"),
    ONE(FIRST("37, 301"), softmax, ""),
    ONE(FIRST("37, 301"), layer_norm, ""),
    ONE(LAST("2, 24, 9, 11"), instance_norm, ""),
    ONE(FIRST("37, 301"), reduce_sum, ", axes: [1]"),
    ONE(FIRST("37, 301"), reduce_max, ", axes: [0]"),
    PAIR(matmul, "3, 37, 48", "3, 48, 56"),
    PAIR(matmul, "3, 1, 200", "3, 200, 5"),
    PAIR(matmul, "37, 3, 4", "37, 4, 3"),
    ATTENTION("1, 2, 37, 64", "1, 2, 75, 64"),
    GRAPH(FIRST("37, 45"), "i: {shape: [5], dtype: i32, values: [3, 36, 0, -2, 3]}",
          NODE(gather, "x, i", y, "")),
    ONE(LAST("2, 24, 9, 11"), resize, ", scales: [1, 1, 2, 2], mode: linear"),
};

/* The smallest is first, since one is timed however short the budget. */
static const struct {
    const char *text;
    bool is_chain, is_f32;
} problems[] = {
    {ONE(FIRST("N, 64"), gelu, "")},
    {BLOCK(LAST("N, 128, 28, 28"), "128, 128, 3, 3", ", pad: 1")},
    {BLOCK(LAST("N, 1024, 14, 14"), "256, 1024, 1, 1", "")},
    {BLOCK(FIRST("N, 64, 28, 28"), "64, 64, 3, 3", ", pad: 1"), .is_f32 = true},
    {BLOCK(LAST("N, 144, 56, 56"), "144, 1, 3, 3", ", pad: 1, groups: 144")},
    {INVERTED(LAST("N, 32, 28, 28"), 32, 192), .is_chain = true},
    {ONE(FIRST("N, 64, 4096"), cumsum, ", axis: 2"), .is_f32 = true},
    {BLOCK(FIRST("N, 3, 224, 224"), "64, 3, 7, 7", ", pad: 3, stride: 2")},
    {BLOCK(LAST("N, 64, 56, 56"), "256, 64, 1, 1", "")},
    {BLOCK(LAST("N, 512, 7, 7"), "512, 512, 3, 3", ", pad: 1")},
    {TWO(LAST("N, 64, 56, 56"), "256, 64, 1, 1", "64, 256, 1, 1", ""), .is_chain = true},
    {BLOCK(LAST("N, 256, 28, 28"), "256, 8, 3, 3", ", pad: 1, groups: 32")},
    {BLOCK(FIRST("N, 256, 14, 14"), "256, 256, 1, 1", ""), .is_f32 = true},
    {ONE(FIRST("N, 256, 1000"), softmax, "")},
    {ONE(LAST("N, 64, 112, 112"), max_pool, ", kernel: 3, stride: 2, pad: 1")},
    {ONE(FIRST("N, 512, 1024"), gelu, "")},
};
// clang-format on

const char *const fg_selftest_types[FG_SELFTEST_TYPES] = {"f16", "f32", "bf16", "i8"};

static void fill_in(const char *form, const char *type, int batch,
                    char text[FG_SELFTEST_TEXT_BYTES])
{
    enum { ROOM = FG_SELFTEST_TEXT_BYTES, LONGEST_PIECE = 16 };
    int length = snprintf(text, ROOM, "{fusegraph: 1, ");
    for (; *form && length < ROOM - LONGEST_PIECE; form++) {
        if (*form == '$')
            length += snprintf(text + length, LONGEST_PIECE, "%s", type);
        else if (*form == 'N')
            length += snprintf(text + length, LONGEST_PIECE, "%d", batch);
        else
            text[length++] = *form;
    }
    snprintf(text + length, (size_t)(ROOM - length), "}");
}

static bool uses(const fg_plan *plan, const char *solver)
{
    const fg_step_info *step;
    for (size_t i = 0; (step = fg_plan_step(plan, i)); i++)
        if (step->solver && !strcmp(step->solver, solver))
            return true;
    return false;
}

static fg_status plan_text(fg_context *context, const char *text, const fg_plan_options *options,
                           fg_plan **plan)
{
    fg_graph *graph = NULL;
    fg_status status = fg_graph_parse(context, text, strlen(text), "selftest",
                                      FG_LOAD_OPTIONS(.allow_missing_data = true), &graph);
    if (status == FG_OK)
        status = fg_graph_fill_random(graph);
    if (status == FG_OK)
        status = fg_plan_create(graph, options, plan);
    fg_graph_destroy(&graph);
    return status;
}

fg_status fg_selftest_plan_case(fg_context *context, const fg_plan_options *options,
                                const char *type, fg_plan **plan)
{
    *plan = NULL;
    for (size_t i = 0; i < COUNT(cases); i++) {
        char text[FG_SELFTEST_TEXT_BYTES];
        fill_in(cases[i], type, 0, text);
        fg_status status = plan_text(context, text, options, plan);
        if (status == FG_OK && uses(*plan, options->solver))
            return FG_OK;
        fg_plan_destroy(plan);
        bool takes_floats_only = status == FG_ERROR_GRAPH && *type == 'i';
        if (status != FG_OK && status != FG_ERROR_NO_PLAN && !takes_floats_only)
            return status;
    }
    return FG_ERROR_NO_PLAN;
}

size_t fg_selftest_problem_count(void) { return COUNT(problems); }

bool fg_selftest_problem(size_t index, bool gpu, char text[FG_SELFTEST_TEXT_BYTES])
{
    fill_in(problems[index].text, gpu && !problems[index].is_f32 ? "f16" : "f32", gpu ? 32 : 1,
            text);
    return problems[index].is_chain;
}
