/* The evaluator on its own: accuracy, special values, conversions and every way of moving a block.
 */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "kernels/cpu/program.h"
#include "tests/cpu/levels.h"
#include "tests/support/fixture.h"

enum { KERNEL_TYPES = FG_BOOL }; /* kernels know a bool as a u8 */
enum { SAMPLES = 1 << 16 };

static fg_context *contexts[LEVEL_COUNT];
static fg_target targets[LEVEL_COUNT];

/* Runs problem->after over `block`, with slot i at tensors[i]. */
static void evaluate(int level, const fg_problem *problem, void *const *tensors,
                     const fg_cpu_block *block)
{
    fg_arena arena = {.host = fg_context_host(contexts[level])};
    fg_recipe recipe = {.arena = &arena};
    fg_launch *launch = fg_recipe_launch(&recipe, "", "", sizeof(fg_cpu_program));
    fg_cpu_program *program = launch->parameters;
    fg_cpu_program_bind(&recipe, launch, &targets[level], problem, &problem->after, NULL, program);
    memcpy(program->pointers, tensors, (size_t)problem->slot_count * sizeof *tensors);
    program->run(program, block);
    fg_arena_release(&arena);
}

static int load(fg_problem *problem, int slot)
{
    return fg_expr_add(&problem->after,
                       (fg_instruction){FG_LOAD, problem->slots[slot].dtype, .slot = slot});
}

static void store(fg_problem *problem, int slot, int value)
{
    fg_expr_add(&problem->after,
                (fg_instruction){FG_STORE, problem->slots[slot].dtype, {value}, slot});
}

/* y = opcode(a, b) over packed arrays; a unary opcode ignores b. */
static void apply(int level, fg_opcode opcode, fg_dtype from, fg_dtype to, void *a, void *b,
                  void *y, int count)
{
    fg_problem problem = {.rank = 1, .slot_count = 3};
    for (int slot = 0; slot < 3; slot++)
        problem.slots[slot] = (fg_operand){slot < 2 ? from : to, .strides = {1}};
    int first = load(&problem, 0), second = b ? load(&problem, 1) : 0;
    store(&problem, 2,
          opcode == FG_CAST ? fg_expr_cast(&problem.after, first, to)
                            : fg_expr_ternary(&problem.after, opcode, first, second, first));
    evaluate(level, &problem, (void *[]){a, b, y},
             &(fg_cpu_block){.row_axis = 1, .count = count, .rows = 1});
}

static bool same_value(double a, double b)
{
    return (isnan(a) && isnan(b)) || (a == b && !signbit(a) == !signbit(b));
}

static void functions_are_within_four_ulp(void **state)
{
    (void)state;
    static const struct {
        fg_opcode opcode;
        double (*exact)(double);
    } functions[] = {{FG_SQRT, sqrt},   {FG_EXP, exp},   {FG_EXPM1, expm1}, {FG_LOG, log},
                     {FG_LOG1P, log1p}, {FG_TANH, tanh}, {FG_ERF, erf}};
    static const float edges[] = {0,       1,        INFINITY, NAN,    FLT_MIN, FLT_TRUE_MIN,
                                  FLT_MAX, 88.7228f, 88.7229f, 103.9f, 104,     0.99999994f};
    static float x[SAMPLES], y[SAMPLES];
    uint64_t seed = 1;
    for (int i = 0; i < SAMPLES; i++) {
        uint32_t bits = (uint32_t)fg_random(&seed);
        memcpy(&x[i], &bits, sizeof bits);
        if (i % 2)
            x[i] = ldexpf((float)(int32_t)bits, -24 - i / 2 % 10);
    }
    for (int i = 0; i < 2 * FG_COUNT(edges); i++)
        x[i] = i % 2 ? -edges[i / 2] : edges[i / 2];
    for (int level = 0; level < LEVEL_COUNT; level++) {
        for (int f = 0; f < FG_COUNT(functions); f++) {
            apply(level, functions[f].opcode, FG_F32, FG_F32, x, NULL, y, SAMPLES);
            for (int i = 0; i < SAMPLES; i++) {
                double exact = functions[f].exact(x[i]);
                float rounded = (float)exact;
                bool special = !isfinite(rounded) || exact == 0;
                double ulp = special ? 0 : ldexp(1, (int)fmax(logb(exact), -126) - 23);
                if (special ? !same_value(y[i], rounded) : !(fabs(y[i] - exact) <= 4 * ulp))
                    fail_msg("opcode %d on %s: %a gives %a, not %a", functions[f].opcode,
                             level_name(level), x[i], y[i], exact);
            }
        }
    }
}

static void activations_keep_their_stated_errors(void **state)
{
    (void)state;
    static float x[SAMPLES], normal[SAMPLES], logistic[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        x[i] = (float)(2 * i - SAMPLES) * 20 / SAMPLES;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        apply(level, FG_NORMAL, FG_F32, FG_F32, x, NULL, normal, SAMPLES);
        apply(level, FG_LOGISTIC, FG_F32, FG_F32, x, x, logistic, SAMPLES);
        for (int i = 0; i < SAMPLES; i++) {
            double exact = x[i] / (1 + exp((double)x[i]));
            assert_true(fabs(normal[i] - erfc(-x[i] / M_SQRT2) / 2) <= 2e-7);
            assert_true(fabs(logistic[i] - exact) <= 2e-6 * fabs(exact));
        }
    }
}

static void shrinking_rounds_as_a_product_does(void **state)
{
    (void)state;
    static float x[SAMPLES], factors[SAMPLES], y[SAMPLES];
    uint64_t seed = 3;
    for (int i = 0; i < SAMPLES; i++) {
        uint32_t bits = (uint32_t)fg_random(&seed) & (i % 2 ? ~0u : 0x8fffffffu);
        memcpy(&x[i], &bits, sizeof bits);
        factors[i] = ldexpf(1, -(i % 121));
    }
    for (int level = 0; level < LEVEL_COUNT; level++) {
        apply(level, FG_SHRINK, FG_F32, FG_F32, x, factors, y, SAMPLES);
        for (int i = 0; i < SAMPLES; i++)
            assert_true(same_value(y[i], x[i] * factors[i]));
    }
}

static void nan_passes_through_either_side_of_max_and_min(void **state)
{
    (void)state;
    float a[] = {NAN, 1, -INFINITY, 2}, b[] = {1, NAN, 3, INFINITY}, y[4];
    for (int level = 0; level < LEVEL_COUNT; level++) {
        apply(level, FG_MAX, FG_F32, FG_F32, a, b, y, 4);
        assert_true(isnan(y[0]) && isnan(y[1]) && y[2] == 3 && y[3] == INFINITY);
        apply(level, FG_MIN, FG_F32, FG_F32, a, b, y, 4);
        assert_true(isnan(y[0]) && isnan(y[1]) && y[2] == -INFINITY && y[3] == 2);
    }
}

/* Every 16-bit value, and the f32 values at and beside each midpoint between two of them. */
static void check_halves(int level, fg_dtype dtype)
{
    static uint16_t halves[SAMPLES], narrowed[SAMPLES];
    static float floats[SAMPLES], near[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        halves[i] = (uint16_t)i;
    apply(level, FG_CAST, dtype, FG_F32, halves, NULL, floats, SAMPLES);
    for (int i = 0; i < SAMPLES; i++)
        assert_true(same_value(floats[i], fg_element_read(dtype, halves, i)));
    for (int side = -1; side <= 1; side++) {
        for (int i = 0; i < SAMPLES; i++) {
            near[i] = floats[i] + (floats[i] - floats[i ? i - 1 : 0]) / 2;
            near[i] = side ? nextafterf(near[i], (float)side * INFINITY) : near[i];
        }
        apply(level, FG_CAST, FG_F32, dtype, near, NULL, narrowed, SAMPLES);
        for (int i = 0; i < SAMPLES; i++)
            assert_true(
                same_value(fg_element_read(dtype, narrowed, i), fg_round_to(dtype, near[i])));
    }
}

static void halves_convert_exactly(void **state)
{
    (void)state;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        check_halves(level, FG_F16);
        check_halves(level, FG_BF16);
    }
}

static void casts_round_once_and_saturate(void **state)
{
    (void)state;
    /* The last two would round twice on their way to bf16 through f32. */
    static const double edges[] = {0.5,    1.5,      2.5,       127.5,         128,
                                   255.5,  65520,    8388607.5, 0x1p31,        0x1p31 - 128,
                                   0x1p63, INFINITY, NAN,       0x1.01p30 + 1, 0x1.01p50 + 1};
    enum { COUNT = 2 * FG_COUNT(edges) };
    int64_t x[COUNT], y[COUNT];
    for (int pair = 0; pair < LEVEL_COUNT * KERNEL_TYPES * KERNEL_TYPES; pair++) {
        fg_dtype from = pair % KERNEL_TYPES, to = pair / KERNEL_TYPES % KERNEL_TYPES;
        for (int i = 0; i < COUNT; i++)
            fg_element_write(from, x, i, i % 2 ? -edges[i / 2] : edges[i / 2]);
        apply(pair / KERNEL_TYPES / KERNEL_TYPES, FG_CAST, from, to, x, NULL, y, COUNT);
        for (int i = 0; i < COUNT; i++) {
            double given = fg_element_read(from, x, i);
            if (fg_is_float(to)
                    ? !same_value(fg_element_read(to, y, i), fg_round_to(to, given))
                    : fg_element_read_integer(to, y, i) != fg_round_to_integer(to, given))
                fail_msg("%s %a as %s is %a", fg_dtype_name(from), given, fg_dtype_name(to),
                         fg_element_read(to, y, i));
        }
    }
}

static uint64_t integer_result(fg_opcode opcode, int64_t a, int64_t b)
{
    uint64_t first = (uint64_t)a, second = (uint64_t)b;
    const uint64_t results[] = {first + second,         first - second,         first * second,
                                a > b ? first : second, a > b ? second : first, -first,
                                a < 0 ? -first : first, a > 0 ? second : first};
    return results[opcode - FG_ADD];
}

static void integers_wrap(void **state)
{
    (void)state;
    enum { COUNT = 37 };
    uint64_t a[COUNT], b[COUNT], y[COUNT], seed = 2;
    for (int i = 0; i < COUNT; i++) {
        a[i] = i ? fg_random(&seed) : UINT64_C(1) << 63;
        b[i] = fg_random(&seed);
    }
    for (int level = 0; level < LEVEL_COUNT; level++) {
        for (fg_dtype type = FG_I8; type <= FG_I64; type++) {
            uint64_t mask = UINT64_MAX >> (64 - 8 * fg_dtype_size(type));
            for (fg_opcode opcode = FG_ADD; opcode <= FG_SELECT; opcode++) {
                apply(level, opcode, type, type, a, b, y, COUNT);
                for (int i = 0; i < COUNT; i++) {
                    uint64_t exact = integer_result(opcode, fg_element_read_integer(type, a, i),
                                                    fg_element_read_integer(type, b, i));
                    assert_int_equal((uint64_t)fg_element_read_integer(type, y, i) & mask,
                                     exact & mask);
                }
            }
        }
    }
}

/* Packed, padded, transposed or spread; then, for what is only read, broadcast. Gives the span. */
static int64_t choose_strides(int choice, int64_t count, int64_t rows, int64_t *strides)
{
    const int64_t choices[][2] = {{count, 1},     {count + 3, 1}, {1, rows}, {1, rows + 2},
                                  {3 * count, 2}, {0, 1},         {1, 0},    {0, 0}};
    memcpy(strides, choices[choice], sizeof choices[0]);
    return (rows - 1) * strides[0] + (count - 1) * strides[1] + 1;
}

/* The tensors end where their allocations do, so that a sanitizer sees any access past them. */
static void check_copy(int level, fg_dtype type, int64_t count, int64_t rows, int from, int to)
{
    fg_problem problem = {.rank = 2, .slot_count = 2, .slots = {{type}, {type}}};
    int64_t x_span = choose_strides(from, count, rows, problem.slots[0].strides);
    int64_t y_span = choose_strides(to, count, rows, problem.slots[1].strides);
    store(&problem, 1, load(&problem, 0));
    size_t bytes = fg_dtype_size(type);
    char *x = malloc((size_t)x_span * bytes), *y = calloc((size_t)y_span, bytes);
    char *expected = calloc((size_t)y_span, bytes);
    for (int64_t i = 0; i < x_span; i++)
        fg_element_write(type, x, i, (double)(1 + i % 127));
    int64_t at[2] = {0};
    do
        fg_element_write(type, expected, fg_offset(problem.slots[1].strides, at, 2),
                         fg_element_read(type, x, fg_offset(problem.slots[0].strides, at, 2)));
    while (fg_advance(at, (int64_t[]){rows, count}, 2));
    evaluate(level, &problem, (void *[]){x, y},
             &(fg_cpu_block){.axis = 1, .count = count, .rows = rows});
    if (memcmp(y, expected, (size_t)y_span * bytes) != 0)
        fail_msg("%s on %s: %d lines of %d, strides %d to %d", fg_dtype_name(type),
                 level_name(level), (int)rows, (int)count, from, to);
    free(x);
    free(y);
    free(expected);
}

static void blocks_move_with_any_strides(void **state)
{
    (void)state;
    static const int64_t sizes[] = {1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 50};
    uint64_t seed = 3;
    for (int round = 0; round < 6000; round++) {
        int64_t count = sizes[fg_random_below(&seed, FG_COUNT(sizes))];
        int64_t rows = sizes[fg_random_below(&seed, FG_COUNT(sizes))];
        if (round % 50 == 0)
            count += 1024;
        int from = (int)fg_random_below(&seed, 8), to = (int)fg_random_below(&seed, 5);
        check_copy(round % LEVEL_COUNT, round % KERNEL_TYPES, count, rows, from, to);
    }
}

/* Every product is alive until the sums begin, which leaves each register little room. */
static void the_longest_program_fits(void **state)
{
    (void)state;
    enum { TERMS = (FG_MAX_INSTRUCTIONS - 2) / 2, COUNT = 1000 };
    fg_problem problem = {.rank = 1, .slot_count = 1, .slots = {{FG_I64, .strides = {1}}}};
    int terms[TERMS], x = fg_expr_add(&problem.after, (fg_instruction){FG_ANCHOR, FG_I64}), sum = x;
    for (int i = 0; i < TERMS; i++)
        terms[i] = fg_expr_binary(&problem.after, FG_ADD, i ? terms[i - 1] : x, x);
    for (int i = 0; i < TERMS; i++)
        sum = fg_expr_binary(&problem.after, FG_SUB, terms[i], sum);
    store(&problem, 0, sum);
    assert_int_equal(problem.after.count, FG_MAX_INSTRUCTIONS);
    int64_t anchors[COUNT], y[COUNT], factor = 1;
    for (int i = 0; i < TERMS; i++)
        factor = i + 2 - factor;
    for (int i = 0; i < COUNT; i++)
        anchors[i] = (int64_t)i << 33;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        evaluate(level, &problem, (void *[]){y},
                 &(fg_cpu_block){.row_axis = 1, .count = COUNT, .rows = 1, .anchors = anchors});
        for (int i = 0; i < COUNT; i++)
            assert_int_equal(y[i], anchors[i] * factor);
    }
}

static int open_levels(void **state)
{
    (void)state;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        assert_ok(fg_context_create(
            FG_CONTEXT_OPTIONS(.threads = 1, .masked_cpu_features = level_mask(level)),
            &contexts[level]));
        fg_target_cpu(fg_context_host(contexts[level]), &targets[level]);
    }
    return 0;
}

static int close_levels(void **state)
{
    (void)state;
    for (int level = 0; level < LEVEL_COUNT; level++)
        fg_context_destroy(&contexts[level]);
    return 0;
}

/* One pass does both, unless the sum has another reader. Some are past what exp can take. */
static void exponentials_of_arithmetic(void **state)
{
    (void)state;
    static const char *const operators[] = {"add", "sub", "mul"}, *const outputs[] = {"y", "y, s"};
    for (int i = 0; i < FG_COUNT(operators) * FG_COUNT(outputs); i++)
        CHECK_LEVELS("cpu_elementwise",
                     "inputs: {x: {shape: [4, 203]}}\n"
                     "constants: {b: {shape: [4, 1], values: [0.5, -3, 87, -100]}}\n"
                     "nodes: [{op: %s, in: [x, b], out: s}, {op: exp, in: s, out: e},\n"
                     "        {op: neg, in: e, out: y}]\n"
                     "outputs: [%s]",
                     operators[i / 2], outputs[i % 2]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(functions_are_within_four_ulp),
        cmocka_unit_test(shrinking_rounds_as_a_product_does),
        cmocka_unit_test(activations_keep_their_stated_errors),
        cmocka_unit_test(nan_passes_through_either_side_of_max_and_min),
        cmocka_unit_test(halves_convert_exactly),
        cmocka_unit_test(casts_round_once_and_saturate),
        cmocka_unit_test(integers_wrap),
        cmocka_unit_test(blocks_move_with_any_strides),
        cmocka_unit_test(the_longest_program_fits),
        cmocka_unit_test(exponentials_of_arithmetic),
    };
    return cmocka_run_group_tests(tests, open_levels, close_levels);
}
