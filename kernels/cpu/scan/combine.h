/* The scans' operators, over single elements and over lanes. */
#pragma once

#include <math.h>

#include "kernels/cpu/elements.h"
#include "kernels/cpu/scan/scan.h"

/* Kernels are inlined once for each kind, so that these tests fold away. */
typedef struct fg_kind {
    fg_dtype type;
    fg_reduction reduction;
    bool indexed;
} fg_kind;

#define FG_WITH_REDUCTION(type, given, function, ...)                                             \
    ((given)->scan.reduction == FG_SUM       ? function((fg_kind){type, FG_SUM}, __VA_ARGS__)     \
     : (given)->scan.reduction == FG_PRODUCT ? function((fg_kind){type, FG_PRODUCT}, __VA_ARGS__) \
     : (given)->scan.reduction == FG_MAXIMUM                                                      \
         ? FG_WITH_INDEXING(type, FG_MAXIMUM, given, function, __VA_ARGS__)                       \
         : FG_WITH_INDEXING(type, FG_MINIMUM, given, function, __VA_ARGS__))
#define FG_WITH_INDEXING(type, reduction, given, function, ...)                 \
    ((given)->indexed ? function((fg_kind){type, reduction, true}, __VA_ARGS__) \
                      : function((fg_kind){type, reduction}, __VA_ARGS__))
/* Calls function(kind, ...) with the constant kind of the parameters, whose type is f32 or i32. */
#define FG_WITH_LANE_KIND(given, function, ...)                                        \
    ((given)->type == FG_F32 ? FG_WITH_REDUCTION(FG_F32, given, function, __VA_ARGS__) \
                             : FG_WITH_REDUCTION(FG_I32, given, function, __VA_ARGS__))

FG_INLINE fg_kind fg_kind_of(const fg_scan_parameters *given)
{
    return (fg_kind){given->type, given->scan.reduction, given->indexed};
}

FG_INLINE bool fg_selects(fg_kind kind)
{
    return kind.reduction == FG_MAXIMUM || kind.reduction == FG_MINIMUM;
}

FG_INLINE fg_carry fg_empty_carry(fg_kind kind)
{
    int64_t highest = kind.type == FG_I64 ? INT64_MAX : INT32_MAX;
    switch (kind.reduction) {
    case FG_MAXIMUM:
        return (fg_carry){-INFINITY, -highest - 1, -1};
    case FG_MINIMUM:
        return (fg_carry){INFINITY, highest, -1};
    default:
        return (fg_carry){kind.reduction == FG_PRODUCT, kind.reduction == FG_PRODUCT, -1};
    }
}

/* An i32's sums and products are right in their low half. */
FG_INLINE fg_carry fg_join(fg_kind kind, fg_carry earlier, fg_carry later)
{
    uint64_t a = (uint64_t)earlier.integer, b = (uint64_t)later.integer;
    if (kind.reduction == FG_SUM)
        return (fg_carry){earlier.real + later.real, (int64_t)(a + b)};
    if (kind.reduction == FG_PRODUCT)
        return (fg_carry){earlier.real * later.real, (int64_t)(a * b)};
    bool maximum = kind.reduction == FG_MAXIMUM, wins;
    if (kind.type == FG_F32)
        wins = isnan(later.real) ||
               (maximum ? later.real >= earlier.real : later.real <= earlier.real);
    else
        wins = maximum ? later.integer >= earlier.integer : later.integer <= earlier.integer;
    return wins ? later : earlier;
}

/* The arrays that a kernel reads and writes; each is of the kind's type or of i64. */
typedef struct fg_scan_line {
    const void *in;
    void *out;
    int64_t *positions;
    /* NULL, or as many f32 to draw into cache; they may be outside any object. */
    const void *wanted;
} fg_scan_line;

/* Scans element i of the line, whose place along the scanned axis is `position`. */
FG_INLINE void fg_scan_one(fg_kind kind, bool exclusive, fg_scan_line line, int64_t i,
                           int64_t position, fg_carry *carry)
{
    fg_carry element = {.position = position}, earlier = *carry;
    if (kind.type == FG_F32)
        element.real = ((const float *)line.in)[i];
    else
        element.integer =
            kind.type == FG_I32 ? ((const int32_t *)line.in)[i] : ((const int64_t *)line.in)[i];
    *carry = fg_join(kind, earlier, element);
    fg_carry result = exclusive ? earlier : *carry;
    if (kind.type == FG_F32)
        ((float *)line.out)[i] = (float)result.real;
    else if (kind.type == FG_I32)
        ((uint32_t *)line.out)[i] = (uint32_t)result.integer;
    else
        ((int64_t *)line.out)[i] = result.integer;
    if (kind.indexed)
        line.positions[i] = result.position;
}

FG_INLINE fg_floats fg_splat_carry(fg_kind kind, fg_carry carry)
{
    return kind.type == FG_F32 ? fg_splat((float)carry.real)
                               : (fg_floats)((uint32_t)carry.integer + (fg_bits){0});
}

/* Where a maximum's or minimum's later operand is the result. */
FG_INLINE fg_ints fg_later_wins(fg_kind kind, fg_floats earlier, fg_floats later)
{
    bool maximum = kind.reduction == FG_MAXIMUM;
    if (kind.type == FG_F32)
        return (maximum ? later >= earlier : later <= earlier) | fg_is_nan(later);
    return maximum ? (fg_ints)later >= (fg_ints)earlier : (fg_ints)later <= (fg_ints)earlier;
}

FG_INLINE fg_floats fg_combine(fg_kind kind, fg_floats earlier, fg_floats later)
{
    bool real = kind.type == FG_F32;
    if (kind.reduction == FG_SUM)
        return real ? earlier + later : (fg_floats)((fg_bits)earlier + (fg_bits)later);
    if (kind.reduction == FG_PRODUCT)
        return real ? earlier * later : (fg_floats)((fg_bits)earlier * (fg_bits)later);
    if (!real)
        return fg_select(fg_later_wins(kind, earlier, later), later, earlier);
    return kind.reduction == FG_MAXIMUM ? fg_maximum(earlier, later) : fg_minimum(earlier, later);
}

/* The states of as many scans as there are lanes. */
typedef struct fg_states {
    fg_floats values;
    fg_ints positions;
} fg_states;

FG_INLINE fg_states fg_empty_states(fg_kind kind)
{
    return (fg_states){fg_splat_carry(kind, fg_empty_carry(kind)), fg_splat_int(-1)};
}

FG_INLINE fg_states fg_scan_lanes(fg_kind kind, fg_states earlier, fg_floats x, fg_ints position)
{
    fg_states next = {fg_combine(kind, earlier.values, x), earlier.positions};
    if (kind.indexed)
        next.positions =
            fg_select_int(fg_later_wins(kind, earlier.values, x), position, earlier.positions);
    return next;
}
