/* The CPU's chains, which run convolutions and poolings a few rows at a time. */
#include <stdio.h>

#include "tests/cpu/levels.h"

#define CHAIN "cpu_chain"

static void an_inverted_residual(void **state)
{
    (void)state;
    static const char *const layouts[] = {"channels_last", "channels_first"};
    for (int i = 0; i < 2; i++)
        CHECK_LEVELS(CHAIN,
                     "inputs: {x: {shape: [%d, 12, 13, 11], layout: %s}}\n"
                     "constants:\n"
                     "  expand: {shape: [40, 12, 1, 1]}\n"
                     "  spread: {shape: [40, 1, 3, 3]}\n"
                     "  project: {shape: [12, 40, 1, 1]}\n"
                     "  b: {shape: [40]}\n"
                     "nodes:\n"
                     "  - {op: conv, in: [x, expand, b], out: e}\n"
                     "  - {op: %s, in: e, out: f}\n"
                     "  - {op: conv, in: [f, spread, b], out: s, pad: 1, groups: 40}\n"
                     "  - {op: relu, in: s, out: t}\n"
                     "  - {op: conv, in: [t, project], out: p}\n"
                     "  - {op: add, in: [p, x], out: y}\n"
                     "outputs: [y]",
                     1 + i, layouts[i], i ? "silu" : "relu");
}

static void a_stem_and_its_pooling(void **state)
{
    (void)state;
    static const char *const stems[][2] = {{"7, 7", "stride: 2, pad: 3"}, {"3, 3", "pad: 1"}};
    for (int i = 0; i < FG_COUNT(stems); i++)
        CHECK_LEVELS(CHAIN,
                     "inputs: {x: {shape: [1, 3, 61, 23], dtype: %s}}\n"
                     "constants: {w: {shape: [6, 3, %s]}}\n"
                     "nodes:\n"
                     "  - {op: conv, in: [x, w], out: c, %s}\n"
                     "  - {op: relu, in: c, out: r}\n"
                     "  - {op: max_pool, in: r, out: y, kernel: 3, stride: 2, pad: 1}\n"
                     "outputs: [y]",
                     i ? "f16" : "f32", stems[i][0], stems[i][1]);
}

static void a_branch_that_is_added(void **state)
{
    (void)state;
    CHECK_LEVELS(CHAIN, "inputs:\n"
                        "  x: {shape: [2, 8, 5, 6], layout: nhwc}\n"
                        "  z: {shape: [2, 6, 10, 12], dtype: f32}\n"
                        "  v: {shape: [24, 6, 1, 1]}\n"
                        "constants: {w: {shape: [24, 8, 3, 3]}}\n"
                        "nodes:\n"
                        "  - {op: conv, in: [x, w], out: c, pad: 1}\n"
                        "  - {op: conv, in: [z, v], out: d, stride: 2}\n"
                        "  - {op: add, in: [d, c], out: y}\n"
                        "outputs: [y]");
}

typedef struct chain_text {
    char constants[400], nodes[800];
    int constants_length, nodes_length;
} chain_text;

/* Padding may pass the filter, and a stride may skip rows. Every window fits its padded input. */
static void draw_link(uint64_t *seed, int link, int *channels, chain_text *text)
{
    int kind = pick(seed, 0, 4), kernel = pick(seed, 1, 4), stride = pick(seed, 1, 3);
    char *node = text->nodes + text->nodes_length;
    size_t room = sizeof text->nodes - (size_t)text->nodes_length;
    if (kind == 0) {
        text->nodes_length += snprintf(
            node, room, "  - {op: %s, in: v%d, out: v%d, kernel: %d, stride: [%d, 1], pad: %d}\n",
            pick(seed, 0, 1) ? "max_pool" : "avg_pool", link, link + 1, kernel, stride, kernel / 2);
        return;
    }
    int groups = kind == 1 ? *channels : kind == 2 && *channels % 2 == 0 ? 2 : 1;
    int filters = kind == 1 ? groups : groups * pick(seed, 1, 20), dilation = pick(seed, 1, 2);
    text->constants_length +=
        snprintf(text->constants + text->constants_length,
                 sizeof text->constants - (size_t)text->constants_length,
                 ", w%d: {shape: [%d, %d, %d, 3]}", link, filters, *channels / groups, kernel);
    text->nodes_length += snprintf(node, room,
                                   "  - {op: conv, in: [v%d, w%d], out: v%d, groups: %d, stride: "
                                   "[%d, 1], dilation: [%d, 1], pad: [%d, 1]}\n",
                                   link, link, link + 1, groups, stride, dilation,
                                   kernel / 2 * dilation + pick(seed, 0, 2));
    *channels = filters;
}

static void random_chains(void **state)
{
    (void)state;
    uint64_t seed = 7;
    for (int trial = 0; trial < 90; trial++) {
        chain_text text = {0};
        int links = pick(&seed, 2, 4), first = pick(&seed, 1, 20), channels = first;
        for (int link = 0; link < links; link++)
            draw_link(&seed, link, &channels, &text);
        int height = pick(&seed, 1, 40), width = pick(&seed, 1, 9);
        check_graph(&(check_options){.where = level_name(trial % LEVEL_COUNT),
                                     .solver = CHAIN,
                                     .every_config = true,
                                     .steps = 1,
                                     .threads = 1 + trial % 4},
                    "inputs: {v0: {shape: [%d, %d, %d, %d], layout: nhwc}}\n"
                    "constants: {unused: {shape: []}%s}\n"
                    "nodes:\n%s"
                    "outputs: [v%d]",
                    1 + trial % 5 / 3, first, height, width, text.constants, text.nodes, links);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_inverted_residual), cmocka_unit_test(a_stem_and_its_pooling),
        cmocka_unit_test(a_branch_that_is_added), cmocka_unit_test(random_chains)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
