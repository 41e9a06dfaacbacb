/* Whatever convolution a CPU solver accepts, it computes correctly, in every configuration. */
#include <stdio.h>
#include <string.h>

#include "kernels/solver.h"
#include "tests/cpu/levels.h"

enum {
    PROBLEMS = 150,
    SEQUENCES = 60,
    TEXT_BYTES = 1024,
    MOST_SOLVERS = 24,
    DENSE = 2 /* its place among them */
};

/* Lists such as ", 5, 7", each with a number for every spatial axis. */
typedef struct window_text {
    char input[40], output[40], kernel[40], stride[40], dilation[40], pad[40], pad_end[40];
} window_text;

static void append(char list[40], int number)
{
    size_t length = strlen(list);
    snprintf(list + length, 40 - length, "%s%d", length ? ", " : "", number);
}

/* A third of the windows are of the kind that Winograd takes. */
static window_text draw_window(uint64_t *seed, bool sequence)
{
    window_text text = {0};
    bool plain = sequence || pick(seed, 0, 2) == 0;
    int rank = sequence ? 1 : plain ? 2 : pick(seed, 1, 3);
    for (int axis = 0; axis < rank; axis++) {
        int kernel = plain ? 3 : pick(seed, 1, 6 - rank), pad = pick(seed, 0, 3),
            pad_end = pick(seed, 0, 3);
        int stride = plain ? 1 : pick(seed, 1, 3), dilation = plain ? 1 : pick(seed, 1, 2);
        int reach = (kernel - 1) * dilation + 1;
        int input = (int)fg_max(1, reach - pad - pad_end) + pick(seed, 0, 36 / (rank * rank));
        append(text.input, input);
        append(text.output, (input + pad + pad_end - reach) / stride + 1);
        append(text.kernel, kernel);
        append(text.stride, stride);
        append(text.dilation, dilation);
        append(text.pad, pad);
        append(text.pad_end, pad_end);
    }
    return text;
}

static void draw_graph(uint64_t *seed, bool sequence, char text[TEXT_BYTES])
{
    static const char *const types[] = {"f32", "f32", "f32", "f16", "bf16", "i8", "u8"};
    static const char *const layouts[] = {"channels_first", "channels_last", "channels_last"};
    window_text window = draw_window(seed, sequence);
    int direction = pick(seed, 0, 3), type = pick(seed, 0, direction == 3 ? 4 : 6);
    int batch = pick(seed, 1, 3), groups = pick(seed, 0, 2) ? 1 : pick(seed, 2, 4);
    int channels = pick(seed, 1, 36 / groups), filters = pick(seed, 1, 72 / groups);
    const char *layout = layouts[pick(seed, 0, 2)];
    char node[128] = "conv, in: [x, w]";
    if (direction == 2)
        snprintf(node, sizeof node, "conv_backward_data, in: [dy, w], size: [%s]", window.input);
    if (direction == 3)
        snprintf(node, sizeof node, "conv_backward_weights, in: [dy, x], kernel: [%s]",
                 window.kernel);
    snprintf(text, TEXT_BYTES,
             "inputs:\n"
             "  x: {shape: [%d, %d, %s], dtype: %s, layout: %s}\n"
             "  dy: {shape: [%d, %d, %s], dtype: %s, layout: %s}\n"
             "%s"
             "  w: {shape: [%d, %d, %s], dtype: %s}\n"
             "nodes: [{op: %s, out: y, groups: %d, stride: [%s], dilation: [%s], pad: [%s, %s]}]\n"
             "outputs: [y]",
             batch, groups * channels, window.input, types[type], layout, batch, groups * filters,
             window.output, types[type], layout, pick(seed, 0, 2) ? "constants:\n" : "",
             groups * filters, channels, window.kernel, type > 4 ? "i8" : types[type], node, groups,
             window.stride, window.dilation, window.pad, window.pad_end);
}

static void accepted_problems_are_computed(void **state)
{
    (void)state;
    uint64_t seed = 2024;
    int accepted[MOST_SOLVERS] = {0}, count;
    const char *names[MOST_SOLVERS] = {"cpu_conv_planes", "cpu_conv_dots"};
    for (count = DENSE; fg_cpu_conv_solvers[count - DENSE]; count++) {
        assert_true(count < MOST_SOLVERS);
        names[count] = fg_cpu_conv_solvers[count - DENSE]->name;
    }
    for (int problem = 0; problem < PROBLEMS; problem++) {
        char text[TEXT_BYTES];
        draw_graph(&seed, problem >= PROBLEMS - SEQUENCES, text);
        check_options options = {.where = level_name(problem % LEVEL_COUNT),
                                 .math = problem % 5 ? FG_MATH_DEFAULT : FG_MATH_FAST,
                                 .threads = 1 + problem % 4,
                                 .every_config = true,
                                 .may_not_fit = true};
        for (int i = 0; i < count; i++) {
            options.solver = names[i];
            bool ran = check_graph(&options, "%s", text);
            /* The dense solver refuses nothing, but a gradient with no tap inside is only a fill.
             */
            if (!ran && i == DENSE)
                assert_string_equal(fg_last_error(), "'cpu_implicit_gemm' fits no step on cpu");
            accepted[i] += ran;
        }
    }
    assert_true(accepted[DENSE] >= PROBLEMS - 2);
    /* Few of these problems suit Winograd for bytes, which has random ones of its own. */
    for (int i = 0; i < count; i++)
        assert_true(accepted[i] >= 5 || strcmp(names[i], "cpu_winograd_integer") == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(accepted_problems_are_computed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
