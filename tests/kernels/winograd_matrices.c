/* The identities that Winograd's matrices must satisfy. */
#include <math.h>

#include "kernels/winograd.h"
#include "tests/support/harness.h"

/* Result i takes input j times tap k exactly when j = i + k. */
static void matrices_compute_a_cross_correlation(void **state)
{
    (void)state;
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++) {
        for (int i = 0; i < m; i++) {
            for (int j = 0; j < m + 2; j++) {
                for (int k = 0; k < FG_WINOGRAD_TAPS; k++) {
                    double sum = 0;
                    for (int point = 0; point < m + 2; point++)
                        sum += fg_winograd_output(m, i, point) * fg_winograd_input(m, point, j) *
                               fg_winograd_filter(m, point, k);
                    assert_true(fabs(sum - (j == i + k)) < 1e-13);
                }
            }
        }
    }
}

static void input_and_output_are_exact_in_f32(void **state)
{
    (void)state;
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++) {
        for (int point = 0; point < m + 2; point++) {
            for (int j = 0; j < m + 2; j++)
                assert_true((float)fg_winograd_input(m, point, j) ==
                            fg_winograd_input(m, point, j));
            for (int i = 0; i < m; i++)
                assert_true((float)fg_winograd_output(m, i, point) ==
                            fg_winograd_output(m, i, point));
        }
    }
}

static void paired_points_differ_only_in_signs(void **state)
{
    (void)state;
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++) {
        for (int point = 0; point < m; point += 2) {
            for (int j = 0; j < m + 2; j++)
                assert_true(fg_winograd_input(m, point + 1, j) ==
                            pow(-1, m + j) * fg_winograd_input(m, point, j));
            for (int i = 0; i < m; i++)
                assert_true(fg_winograd_output(m, i, point + 1) ==
                            pow(-1, i) * fg_winograd_output(m, i, point));
        }
    }
}

static void errors_grow_no_more_than_stated(void **state)
{
    (void)state;
    static const double gains[] = {[2] = 1.67, 2.62, 4.78, 10.3, 20.63};
    for (int m = FG_WINOGRAD_LEAST; m <= FG_WINOGRAD_MOST; m++)
        assert_true(fabs(fg_winograd_error_gain(m) - gains[m]) < 0.01);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(matrices_compute_a_cross_correlation),
                                       cmocka_unit_test(input_and_output_are_exact_in_f32),
                                       cmocka_unit_test(paired_points_differ_only_in_signs),
                                       cmocka_unit_test(errors_grow_no_more_than_stated)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
