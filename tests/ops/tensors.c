/* Element conversions, layouts, copies and seeded data. */
#include <math.h>
#include <stdlib.h>

#include "ops/rows.h"
#include "ops/slices.h"
#include "tests/ops/fixture.h"

static uint16_t narrowed(fg_dtype dtype, double value)
{
    uint16_t bits;
    fg_element_write(dtype, &bits, 0, value);
    return bits;
}

static void sixteen_bit_floats_have_their_known_patterns(void **state)
{
    (void)state;
    assert_int_equal(narrowed(FG_F16, 1), 0x3c00);
    assert_int_equal(narrowed(FG_F16, -0.0), 0x8000);
    assert_int_equal(narrowed(FG_F16, 0x1p-24), 0x0001);
    assert_int_equal(narrowed(FG_F16, 65519.9), 0x7bff);
    assert_int_equal(narrowed(FG_F16, 65520), 0x7c00);
    assert_int_equal(narrowed(FG_F16, -1e300), 0xfc00);
    assert_int_equal(narrowed(FG_BF16, -2), 0xc000);
    assert_int_equal(narrowed(FG_BF16, INFINITY), 0x7f80);
    assert_true(isnan(fg_round_to(FG_F16, NAN)) && isnan(fg_round_to(FG_BF16, NAN)));
}

static void every_midpoint_rounds_once_and_to_even(void **state)
{
    (void)state;
    for (fg_dtype dtype = FG_F16; dtype <= FG_BF16; dtype++)
        for (uint16_t bits = 0; bits + 1 < narrowed(dtype, INFINITY); bits++) {
            const uint16_t pair[] = {bits, bits + 1};
            double low = fg_element_read(dtype, pair, 0);
            double middle = (low + fg_element_read(dtype, pair, 1)) / 2;
            assert_int_equal(narrowed(dtype, low), bits);
            assert_int_equal(narrowed(dtype, middle), pair[bits & 1]);
            assert_int_equal(narrowed(dtype, nextafter(middle, 0)), pair[0]);
            assert_int_equal(narrowed(dtype, nextafter(middle, INFINITY)), pair[1]);
        }
}

static void integers_round_to_even_and_saturate(void **state)
{
    (void)state;
    assert_int_equal(fg_round_to_integer(FG_I8, 2.5), 2);
    assert_int_equal(fg_round_to_integer(FG_I8, -129), -128);
    assert_int_equal(fg_round_to_integer(FG_U8, 255.5), 255);
    assert_int_equal(fg_round_to_integer(FG_I32, NAN), 0);
    assert_int_equal(fg_round_to_integer(FG_I64, 0x1p63), INT64_MAX);
    assert_int_equal(fg_element_read_integer(FG_I64, &(int64_t){INT64_MAX - 1}, 0), INT64_MAX - 1);
}

static void sizes_count_spans_and_refuse_overflow(void **state)
{
    (void)state;
    assert_int_equal(fg_tensor_bytes(FG_TENSOR(.dtype = FG_I64)), 8);
    assert_int_equal(fg_tensor_bytes(FG_TENSOR(.rank = 2, .shape = {3, 0})), 0);
    assert_int_equal(fg_tensor_bytes(FG_TENSOR(.dtype = FG_F16, .rank = 2, .shape = {3, 4},
                                               .layout = FG_STRIDED, .strides = {10, 2})),
                     54);
    const fg_tensor *invalid[] = {
        FG_TENSOR(.rank = 9),
        FG_TENSOR(.dtype = (fg_dtype)FG_DTYPE_COUNT),
        FG_TENSOR(.rank = 1, .shape = {-1}),
        FG_TENSOR(.rank = 2, .shape = {INT64_MAX, INT64_MAX}),
        FG_TENSOR(.rank = 3, .shape = {0, 1ll << 30, 1ll << 30}),
        FG_TENSOR(.rank = 1, .shape = {3}, .layout = FG_STRIDED, .strides = {INT64_MAX}),
        FG_TENSOR(.rank = 1, .shape = {3}, .layout = FG_STRIDED, .strides = {-1}),
        &(fg_tensor){0}};
    for (int i = 0; i < FG_COUNT(invalid); i++)
        assert_int_equal(fg_tensor_accept(invalid[i], &(fg_tensor){0}), FG_ERROR_ARGUMENT);
}

static void copies_change_layout_and_type_and_leave_gaps(void **state)
{
    (void)state;
    const float source[] = {1, 2, 3, 4, 5, 6};
    const fg_tensor *from = FG_TENSOR(.rank = 3, .shape = {1, 2, 3}, .data = source);
    float last[6];
    assert_int_equal(
        fg_tensor_copy(FG_TENSOR(.rank = 3, .shape = {1, 2, 3}, .layout = FG_CHANNELS_LAST), last,
                       from),
        FG_OK);
    assert_memory_equal(last, ((float[]){1, 4, 2, 5, 3, 6}), sizeof last);
    uint16_t spaced[7] = {0};
    assert_int_equal(fg_tensor_copy(FG_TENSOR(.dtype = FG_BF16, .rank = 3, .shape = {1, 2, 3},
                                              .layout = FG_STRIDED, .strides = {0, 4, 1}),
                                    spaced, from),
                     FG_OK);
    assert_memory_equal(spaced, ((uint16_t[]){0x3f80, 0x4000, 0x4040, 0, 0x4080, 0x40a0, 0x40c0}),
                        sizeof spaced);
    assert_int_equal(fg_tensor_copy(FG_TENSOR(.rank = 1, .shape = {6}), last, from),
                     FG_ERROR_ARGUMENT);
    assert_message_holds("shape [1, 2, 3] to shape [6]");
    assert_int_equal(
        fg_tensor_copy(FG_TENSOR(.dtype = FG_I32, .rank = 3, .shape = {1, 2, 3}), last, from),
        FG_ERROR_ARGUMENT);
}

static fg_summary draw(const fg_graph *graph, const char *name)
{
    fg_tensor tensor = value_named(graph, name)->tensor;
    void *memory = test_malloc(fg_tensor_bytes(&tensor));
    fg_value_randomize(graph, fg_graph_find(graph, name), &tensor, memory);
    tensor.data = memory;
    fg_summary summary = fg_tensor_summarize(&tensor);
    test_free(memory);
    return summary;
}

static void seeded_data_suits_its_readers(void **state)
{
    (void)state;
    fg_graph *graph = graph_from_text(
        "inputs: {x: {shape: [2, 100, 4, 4]}, v: {shape: [64], dtype: f16}, p: {shape: [10000]},\n"
        "         s: {shape: [500]}}\n"
        "constants: {w: {shape: [64, 100, 2, 2]}, b: {shape: [64]},\n"
        "            k: {shape: [], values: [-0.001]}}\n"
        "nodes:\n"
        "- {op: conv, in: [x, w], out: c}\n"
        "- {op: cast, in: v, out: wide, to: f32}\n"
        "- {op: batchnorm, in: [c, b, b, b, wide], out: n}\n"
        "- {op: mul, in: [n, k], out: y}\n"
        "- {op: cumprod, in: p, out: q}\n"
        "- {op: cumsum, in: s, out: t}\n"
        "- {op: sqrt, in: t, out: u}\n"
        "outputs: [y, q, u]\n");
    assert_true(draw(graph, "x").negative && draw(graph, "x").positive);
    assert_float_equal(draw(graph, "x").rms, 1, 0.05);
    assert_float_equal(draw(graph, "w").rms, 1.0 / 20, 0.002);
    assert_false(draw(graph, "v").negative || draw(graph, "s").negative);
    assert_float_equal(draw(graph, "p").rms, 1, 0.001);
    assert_true(draw(graph, "k").negative && draw(graph, "k").rms < 0.002);
    assert_null(fg_graph_tensor(graph, "w")->data);
    assert_int_equal(fg_graph_fill_random(graph), FG_OK);
    assert_float_equal(fg_tensor_summarize(fg_graph_tensor(graph, "w")).rms, 1.0 / 20, 0.002);
    assert_true(*(const float *)fg_graph_tensor(graph, "k")->data == -0.001f);
    assert_int_equal(fg_graph_random_input(graph, "w", &(float){0}), FG_ERROR_ARGUMENT);
    fg_graph_destroy(&graph);
}

static void seeded_data_is_the_same_in_every_layout(void **state)
{
    (void)state;
    enum { COUNT = 2 * 3 * 300 };
    static float drawn[2][COUNT], arranged[COUNT];
    const char *layouts[] = {"channels_first", "channels_last"};
    for (int i = 0; i < 2; i++) {
        fg_graph *graph = graph_from_text("inputs: {x: {shape: [2, 3, 300], layout: %s}}\n"
                                          "nodes: [{op: relu, in: x, out: y}]\noutputs: [y]",
                                          layouts[i]);
        assert_int_equal(fg_graph_random_input(graph, "x", drawn[i]), FG_OK);
        fg_tensor x = *fg_graph_input(graph, 0);
        x.data = drawn[i];
        assert_int_equal(fg_tensor_copy(FG_TENSOR(.rank = 3, .shape = {2, 3, 300}), arranged, &x),
                         FG_OK);
        assert_memory_equal(arranged, drawn[0], sizeof arranged);
        fg_graph_destroy(&graph);
    }
    assert_memory_not_equal(drawn[0], drawn[1], sizeof arranged);
}

/* Gives the number of slices, having checked that they cover the tensor and share no memory. */
static size_t check_slices(const fg_tensor *tensor)
{
    fg_slices slices;
    size_t count = fg_slices_cut(&slices, tensor);
    size_t *owners = calloc(fg_tensor_bytes(tensor), sizeof *owners);
    assert_non_null(owners);
    int64_t elements = 0;
    for (size_t index = 0; index < count; index++) {
        int64_t corner[FG_MAX_RANK], at[FG_MAX_RANK] = {0};
        const fg_tensor slice = fg_slice_at(&slices, index, corner);
        do {
            size_t *owner = owners + fg_offset(slice.strides, corner, slice.rank) +
                            fg_offset(slice.strides, at, slice.rank);
            assert_true(!*owner || *owner == index + 1);
            *owner = index + 1;
            elements++;
        } while (fg_advance(at, slice.shape, slice.rank));
    }
    assert_int_equal(elements, fg_tensor_count(tensor));
    free(owners);
    return count;
}

static void slices_share_no_element(void **state)
{
    (void)state;
#define VIEW(...)                                                                      \
    FG_TENSOR(.dtype = FG_U8, .layout = FG_STRIDED, .rank = 3, .shape = {2, 301, 700}, \
              .strides = {__VA_ARGS__})
    assert_int_equal(check_slices(VIEW(301 * 700, 700, 1)), 6);
    assert_int_equal(check_slices(VIEW(1, 2, 640)), 6);
    assert_int_equal(check_slices(VIEW(1 << 18, 699, 1)), 2);
    assert_int_equal(check_slices(VIEW(700, 700, 1)), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sixteen_bit_floats_have_their_known_patterns),
        cmocka_unit_test(every_midpoint_rounds_once_and_to_even),
        cmocka_unit_test(integers_round_to_even_and_saturate),
        cmocka_unit_test(sizes_count_spans_and_refuse_overflow),
        cmocka_unit_test(copies_change_layout_and_type_and_leave_gaps),
        cmocka_unit_test(seeded_data_suits_its_readers),
        cmocka_unit_test(seeded_data_is_the_same_in_every_layout),
        cmocka_unit_test(slices_share_no_element),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
