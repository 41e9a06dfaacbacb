/* The GPU's attention, on each kind of matrix unit. */
#include "tests/support/attention.h"

#include <stdlib.h>

#define ON(target, ...) (&(check_options){target, "gpu_attention", __VA_ARGS__})

static void rows_worked_by_hand(void **state)
{
    (void)state;
    const char *card = getenv("FUSEGRAPH_TEST_DEVICE");
    check_worked_attention(card && *card ? card : "gfx908");
    check_flat_attention(card && *card ? card : "gfx908", 40000);
}

static void weights_stay_in_registers(void **state)
{
    (void)state;
    check_attention(ON("sm_90", .every_config = true),
                    (attention_case){1, 2, 1, 150, 150, 32, 32, "f16", .arrangement = MERGED,
                                     .attributes = ", causal: true"});
    check_attention(ON("sm_80"), (attention_case){4, 2, 2, 49, 70, 24, 21, "bf16", .gated = true,
                                                  .mask = "shape: [2, 2, 49, 70], dtype: f16"});
    check_attention(ON("sm_90"),
                    (attention_case){2, 1, 1, 20, 140, 64, 64, "f16", .hidden = "-3.4028234e38",
                                     .mask = "shape: [2, 1, 20, 1], dtype: bool"});
}

static void weights_pass_through_shared_memory(void **state)
{
    (void)state;
    check_attention(ON("gfx90a"), (attention_case){1, 2, 2, 70, 70, 40, 40, "f16", NULL, MERGED,
                                                   .attributes = ", scale: 1"});
    check_attention(ON("gfx1100"),
                    (attention_case){2, 2, 1, 37, 75, 17, 19, "bf16", NULL, CROSSED,
                                     .mask = "shape: [37, 75], dtype: bool",
                                     .attributes = ", causal: true, causal_offset: -34"});
    check_attention(ON("gfx1201", .wide_offsets = true),
                    (attention_case){1, 3, 3, 1, 100, 16, 48, "f16", .attributes = ", softcap: 2"});
    check_attention(ON("gfx803"), (attention_case){1, 2, 1, 33, 66, 1, 5, "f16", .gated = true});
}

static void f32_and_mixed_types(void **state)
{
    (void)state;
    check_attention(ON("sm_90"),
                    (attention_case){1, 2, 2, 40, 140, 64, 32, .mask = "shape: [140]"});
    check_attention(ON("sm_80", .math = FG_MATH_EXACT), (attention_case){1, 1, 1, 9, 70, 0, 20});
    check_attention(ON("gfx942"), (attention_case){1, 2, 2, 20, 70, 24, 24, "f16", "f32"});
}

static void heads_too_large_to_hold(void **state)
{
    (void)state;
    check_attention(ON("sm_86"), (attention_case){1, 1, 1, 20, 70, 1032, 520, "f16"});
    check_attention(ON("gfx1030"), (attention_case){1, 1, 1, 17, 35, 512, 70});
}

#define HOPPER(...) (&(check_options){"sm_90", "gpu_attention_hopper", __VA_ARGS__})

static void warpgroups(void **state)
{
    (void)state;
    check_attention(HOPPER(),
                    (attention_case){1, 3, 1, 300, 300, 64, 64, "f16", .arrangement = MERGED,
                                     .attributes = ", causal: true"});
    check_attention(HOPPER(), (attention_case){4, 2, 2, 49, 70, 24, 24, "bf16", .gated = true,
                                               .mask = "shape: [2, 2, 49, 70], dtype: f16"});
    check_attention(HOPPER(), (attention_case){1, 4, 2, 1, 2000, 136, 272, "f16"});
    check_attention(HOPPER(.every_config = true),
                    (attention_case){1, 1, 1, 70, 450, 40, 40, "f16",
                                     .mask = "shape: [70, 450], dtype: bool",
                                     .attributes = ", causal: true, causal_offset: 200"});
    check_attention(HOPPER(),
                    (attention_case){2, 1, 1, 20, 140, 64, 64, "f16", .hidden = "-3.4028234e38",
                                     .mask = "shape: [2, 1, 20, 1], dtype: bool"});
    check_attention(
        HOPPER(), (attention_case){1, 3, 3, 5, 100, 16, 48, "bf16", .attributes = ", softcap: 2"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(warpgroups),
        cmocka_unit_test(rows_worked_by_hand),
        cmocka_unit_test(weights_stay_in_registers),
        cmocka_unit_test(weights_pass_through_shared_memory),
        cmocka_unit_test(f32_and_mixed_types),
        cmocka_unit_test(heads_too_large_to_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
