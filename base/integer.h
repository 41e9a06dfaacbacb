/* Arithmetic on sizes. */
#pragma once

#include <stdint.h>

#define FG_COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

static inline int64_t fg_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t fg_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t fg_divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t fg_round_up(int64_t a, int64_t b) { return fg_divide_up(a, b) * b; }

static inline int64_t fg_product(const int64_t *sizes, int count)
{
    int64_t product = 1;
    for (int i = 0; i < count; i++)
        product *= sizes[i];
    return product;
}
