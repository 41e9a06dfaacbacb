/* The C library's float functions over vectors, each within 4 ulp and with the same special values.
 * The polynomials are minimax fits, highest power first. */
#pragma once

#include <math.h>

#include "base/integer.h"
#include "kernels/cpu/simd.h"

/* The functions whose names end in `each` take this many vectors at the most, step by step. */
enum { FG_TOGETHER = FG_IS_LEAN ? 1 : 4 };

FG_INLINE void fg_polynomial_each(const fg_floats *x, int count, const float *coefficients,
                                  int terms, fg_floats *sums)
{
    FG_EACH (k, terms)
        FG_EACH (i, count) {
            const fg_floats coefficient = fg_splat(coefficients[k]);
            sums[i] = k ? fg_fma(sums[i], x[i], coefficient) : coefficient;
            sums[i] = k && count > 1 ? fg_in_turn(sums[i]) : sums[i];
        }
}

FG_INLINE fg_floats fg_polynomial(fg_floats x, const float *coefficients, int terms)
{
    fg_floats sum;
    fg_polynomial_each(&x, 1, coefficients, terms, &sum);
    return sum;
}

/* log(2) in two parts. The first has nine bits, so its product with an exponent is exact. */
#define FG_LOG2_HIGH 0.693359375f
#define FG_LOG2_LOW (-2.12194440e-4f)

#define FG_ROUNDER 0x1.8p23f

/* Takes the nearest multiple of log(2) from x, whose size is below 128. Gives that count plus
 * FG_ROUNDER, which has it in its low 22 bits. */
FG_INLINE fg_floats fg_remove_twos(fg_floats *x)
{
    const fg_floats shifted = fg_fma(*x, fg_splat(1.44269504f), fg_splat(FG_ROUNDER));
    *x = fg_fma(shifted - FG_ROUNDER, fg_splat(-FG_LOG2_HIGH), *x);
    *x = fg_fma(shifted - FG_ROUNDER, fg_splat(-FG_LOG2_LOW), *x);
    return shifted;
}

FG_INLINE fg_ints fg_count_of(fg_floats shifted)
{
    return (fg_ints)((fg_bits)shifted - (fg_bits)fg_splat(FG_ROUNDER));
}

/* Gives q and sets n, such that exp(x) = (1 + q) * 2^n. */
FG_INLINE fg_floats fg_reduce_exp(fg_floats x, fg_ints *n)
{
    static const float tail[] = {0.0013882505f, 0.00836659595f, 0.0416672006f, 0.166665435f,
                                 0.49999997f};
    *n = fg_count_of(fg_remove_twos(&x));
    return fg_fma(x * x, fg_polynomial(x, tail, FG_COUNT(tail)), x);
}

/* The exponential of what fg_remove_twos leaves, within 2 ulp. */
FG_INLINE void fg_small_exp_each(const fg_floats *x, int count, fg_floats *powers)
{
    static const float series[] = {0.0082659265f, 0.0418990478f, 0.166681096f,
                                   0.499991387f,  0.999999464f,  1};
    fg_polynomial_each(x, count, series, FG_COUNT(series), powers);
}

FG_INLINE fg_floats fg_two_to(fg_ints n) { return (fg_floats)(((fg_bits)n + 127) << 23); }

FG_INLINE fg_floats fg_exp(fg_floats x)
{
    x = fg_clamp(x, fg_splat(-105), fg_splat(89));
    fg_floats shifted = fg_remove_twos(&x), power;
    fg_small_exp_each(&x, 1, &power);
#ifdef fg_scale
    return fg_scale(power, shifted - FG_ROUNDER);
#else
    /* Two factors reach the subnormals and infinity. */
    fg_bits both = ((fg_bits)fg_count_of(shifted) + 2 * 127) << 22;
    fg_floats half = (fg_floats)(both & 0x7f800000);
    return power * half * (fg_floats)(both + both - (fg_bits)half);
#endif
}

/* fg_exp of several vectors, with the same bits. Most results are normal numbers, whose exponent
 * can simply be added to. */
FG_INLINE void fg_exp_each(fg_floats *x, int count)
{
#ifndef fg_scale
    fg_ints largest = (fg_ints)fg_abs(x[0]);
    FG_EACH (i, count - 1)
        largest = fg_greater_int(largest, (fg_ints)fg_abs(x[i + 1]));
    if (__builtin_expect(!fg_any(largest > (fg_ints)fg_splat(86)), 1)) {
        fg_floats shifted[FG_TOGETHER], powers[FG_TOGETHER];
        FG_EACH (i, count)
            shifted[i] = fg_remove_twos(&x[i]);
        fg_small_exp_each(x, count, powers);
        FG_EACH (i, count)
            x[i] = (fg_floats)((fg_bits)powers[i] + ((fg_bits)shifted[i] << 23));
        return;
    }
#endif
    FG_EACH (i, count)
        x[i] = fg_exp(x[i]);
}

/* 2^x within 2e-7, for x from -126 to 128. */
FG_INLINE void fg_exp2_each(fg_floats *x, int count)
{
    static const float power[] = {0.0013264711f, 0.00967152364f, 0.0555073388f,
                                  0.240222419f,  0.693146977f,   1};
    const fg_floats rounder = fg_splat(0x1.8p23f + 127); /* which leaves a biased exponent */
    fg_floats shifted[FG_TOGETHER], fractions[FG_TOGETHER];
    FG_EACH (i, count) {
        shifted[i] = x[i] + rounder;
        x[i] -= shifted[i] - rounder;
    }
    fg_polynomial_each(x, count, power, FG_COUNT(power), fractions);
    FG_EACH (i, count)
#ifdef fg_scale
        x[i] = fg_scale(fractions[i], shifted[i] - rounder);
#else
        x[i] = fractions[i] * (fg_floats)((fg_bits)shifted[i] << 23);
#endif
}

/* Replaces b by 1 + exp(b), the divisor in FG_LOGISTIC. */
FG_INLINE void fg_one_plus_exp_each(fg_floats *b, int count)
{
    FG_EACH (i, count)
        b[i] = fg_clamp(b[i] * 1.44269504f, fg_splat(-64), fg_splat(128));
    fg_exp2_each(b, count);
    FG_EACH (i, count)
        b[i] += 1;
}

/* The standard normal distribution, within 2e-7. From 6 on it is exactly 0 or 1. */
FG_INLINE void fg_normal_each(fg_floats *x, int count)
{
    /* The logarithm of its tail to base 2, fitted for the least error in x times the tail. */
    static const float logarithm[] = {
        5.23241852e-06f, -2.52535738e-05f, -0.000515913998f, 0.00753489602f,
        -0.0527964234f,  -0.459121943f,    -1.15111315f,     -1};
    fg_floats sizes[FG_TOGETHER], tails[FG_TOGETHER];
    FG_EACH (i, count)
        sizes[i] = fg_lesser(fg_splat(6), fg_abs(x[i]));
    fg_polynomial_each(sizes, count, logarithm, FG_COUNT(logarithm), tails);
    fg_exp2_each(tails, count);
    FG_EACH (i, count) {
        fg_floats tail = (fg_floats)((fg_ints)tails[i] & ~(fg_abs(x[i]) >= 6));
        x[i] = fg_select(x[i] > 0, 1 - tail, tail);
    }
}

/* x times a power of two that is at most 1. A subnormal result is made as an integer, in the low
 * bits of a sum with 2^23. */
FG_INLINE fg_floats fg_shrink(fg_floats x, fg_floats factor)
{
    fg_floats share = fg_abs(x) * (factor * 0x1p126f); /* of the least normal number */
    fg_ints small = share < 1;
    fg_floats counted = fg_fma(share, fg_splat(0x1p23f), fg_splat(0x1p23f));
    fg_floats subnormal = (fg_floats)((fg_bits)counted - (fg_bits)fg_splat(0x1p23f));
    return fg_select(small, fg_with_sign(subnormal, x), (fg_floats)((fg_ints)x & ~small) * factor);
}

FG_INLINE fg_floats fg_expm1(fg_floats x)
{
    fg_ints n;
    fg_floats q = fg_reduce_exp(fg_clamp(x, fg_splat(-20), fg_splat(89)), &n);
    fg_floats half = fg_two_to((fg_ints)((fg_bits)n - 1)); /* 2^n itself may overflow */
    return fg_select(fg_abs(x) < 0x1p-24f, x, fg_fma(q, half, half - 0.5f) * 2);
}

FG_INLINE fg_floats fg_tanh(fg_floats x)
{
    fg_ints n;
    fg_floats q = fg_reduce_exp(fg_lesser(fg_splat(20), fg_abs(x) * 2), &n);
    fg_floats power = fg_two_to(n);
    fg_floats grown = fg_fma(q, power, power - 1);
    return fg_with_sign(grown / (grown + 2), x);
}

/* log(x) + extra, where `extra` is no more than a rounding error. */
FG_INLINE fg_floats fg_log_plus(fg_floats x, fg_floats extra)
{
    /* log(1 + f) = 2 atanh(s), where s = f / (2 + f); this is its series. */
    static const float series[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3};
    enum { ROOT_OF_HALF = 0x3f3504f3 };
    fg_ints subnormal = x < 0x1p-126f;
    fg_bits bits = (fg_bits)fg_select(subnormal, x * 0x1p24f, x) - ROOT_OF_HALF;
    fg_floats n = __builtin_convertvector(((fg_ints)bits >> 23) - (subnormal & 24), fg_floats);
    fg_floats f = (fg_floats)((bits & 0x7fffff) + ROOT_OF_HALF) - 1;
    fg_floats s = f / (f + 2);
    fg_floats rest = s * s * fg_polynomial(s * s, series, FG_COUNT(series));
    fg_floats small = fg_fma(s, rest - f, fg_fma(n, fg_splat(FG_LOG2_LOW), extra));
    fg_floats result = fg_fma(n, fg_splat(FG_LOG2_HIGH), f + small);
    fg_floats special = fg_select(x == 0, fg_splat(-INFINITY), (fg_floats)((fg_ints)x | (x < 0)));
    return fg_select((x > 0) & (x < INFINITY), result, special);
}

FG_INLINE fg_floats fg_logarithm(fg_floats x) { return fg_log_plus(x, fg_splat(0)); }

FG_INLINE fg_floats fg_log1p(fg_floats x)
{
    fg_floats sum = x + 1;
    return fg_select(sum == 1, x, fg_log_plus(sum, (x - (sum - 1)) / sum));
}

FG_INLINE fg_floats fg_erf(fg_floats x)
{
    /* erf(x) / x - 1 in x^2 up to 1, and log(erfc(x)) in x - 1 from there to 4. */
    static const float near[] = {-0.000563157664f, 0.00491759414f, -0.026711354f,
                                 0.11280182f,      -0.376123279f,  0.128379121f};
    static const float far[] = {-0.00115042413f, 0.00902601425f, -0.041025918f,
                                -0.843226969f,   -2.63895845f,   -1.84960556f};
    fg_floats size = fg_lesser(fg_splat(4), fg_abs(x));
    fg_floats small = fg_fma(size, fg_polynomial(size * size, near, FG_COUNT(near)), size);
    fg_ints n;
    fg_floats q = fg_reduce_exp(fg_polynomial(size - 1, far, FG_COUNT(far)), &n);
    fg_floats power = fg_two_to(n);
    return fg_with_sign(fg_select(size >= 1, fg_fma(-q, power, 1 - power), small), x);
}

/* Newton's method is quicker than the divider, and as near for all but extremes. From an estimate
 * of 12 bits it needs two steps, so there the divider takes half of the vectors meanwhile. */
FG_INLINE void fg_root_each(fg_floats *x, int count)
{
    int first = count;
#ifdef fg_rough_inverse_root
    const bool coarse = FG_ROUGH_ROOT_BITS < 14;
    const int divided = coarse ? (count + 1) / 2 : 0;
    const fg_bits least = (fg_bits)fg_splat(0x1p-100f);
    fg_ints extreme = {0};
    FG_EACH (i, count - divided)
        extreme |= (fg_bits)x[divided + i] - least > (fg_bits)fg_splat(0x1p100f) - least;
    if (__builtin_expect(!fg_any(extreme), 1)) {
        first = divided;
        FG_EACH (i, count - divided) {
            fg_floats square = x[divided + i], inverse = fg_rough_inverse_root(square);
            fg_floats root = square * inverse, half = inverse * 0.5f;
            if (coarse) {
                const fg_floats lack = fg_fma(-root, half, fg_splat(0.5f));
                root = fg_fma(root, lack, root);
                half = fg_fma(half, lack, half);
            }
            x[divided + i] = fg_fma(fg_fma(-root, root, square), half, root);
        }
    }
#endif
    FG_EACH (i, count)
        if (i < first)
            x[i] = fg_sqrt(x[i]);
}

FG_INLINE fg_floats fg_floor(fg_floats x)
{
    fg_floats nearest = fg_round(x);
    return fg_select(nearest > x, nearest - 1, nearest);
}

/* sin(x), or cos(x). Near a zero of the function its error may be 2^-24, whatever the result. */
FG_INLINE fg_floats fg_sine(fg_floats x, bool cosine)
{
    /* Taylor's series serve within pi / 4. */
    static const float odd[] = {1.0f / 362880, -1.0f / 5040, 1.0f / 120, -1.0f / 6};
    static const float even[] = {-1.0f / 3628800, 1.0f / 40320, -1.0f / 720, 1.0f / 24, -0.5f, 1};
    /* pi / 2 in parts. The first two are short, so their products with `turns` are exact. */
    static const float quarter[] = {0x1.92p0f, 0x1.fb4p-12f, 0x1.4442d2p-24f};
    if (fg_any(~(fg_abs(x) < 4096))) {
        for (int lane = 0; lane < FG_LANES; lane++)
            x[lane] = cosine ? cosf(x[lane]) : sinf(x[lane]);
        return x;
    }
    fg_floats turns = fg_round(x * 0.636619772f), r = x;
    FG_EACH (i, FG_COUNT(quarter))
        r = fg_fma(turns, fg_splat(-quarter[i]), r);
    fg_floats square = r * r;
    fg_floats sine = fg_fma(r * square, fg_polynomial(square, odd, FG_COUNT(odd)), r);
    fg_ints quadrant = __builtin_convertvector(turns, fg_ints) + (int)cosine;
    fg_floats size =
        fg_select((quadrant & 1) != 0, fg_polynomial(square, even, FG_COUNT(even)), sine);
    return fg_select((x == 0) & (cosine ? 0 : -1), x, fg_select((quadrant & 2) != 0, -size, size));
}
