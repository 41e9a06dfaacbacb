/* The fixed shuffles with which a vector is scanned within itself. */
#pragma once

#include "kernels/cpu/simd.h"

#define FG_FOUR(f, lane) f(lane), f(lane + 1), f(lane + 2), f(lane + 3)
#define FG_EACH_LANE(f) ((fg_floats){FG_EACH_QUAD(FG_FOUR, f)})
#define FG_MIXED(a, b, f) __builtin_shufflevector(a, b, FG_EACH_QUAD(FG_FOUR, f))

FG_INLINE fg_floats fg_mirrored(bool reverse, fg_floats v)
{
#define FG_MIRRORED(lane) v[FG_LANES - 1 - (lane)]
    return reverse ? FG_EACH_LANE(FG_MIRRORED) : v;
}

FG_INLINE fg_floats fg_last_lane(fg_floats v)
{
#define FG_LAST(lane) v[FG_LANES - 1]
    return FG_EACH_LANE(FG_LAST);
}

/* The first lane stays. */
FG_INLINE fg_floats fg_previous_lanes(fg_floats v)
{
#define FG_PREVIOUS(lane) v[(lane) ? (lane)-1 : 0]
    return FG_EACH_LANE(FG_PREVIOUS);
}

/* Each aligned run of four lanes takes the even, or the odd, lanes of a's run and then of b's. */
FG_INLINE fg_floats fg_unzipped(fg_floats a, fg_floats b, int odd)
{
#define FG_UNZIPPED(lane) ((lane) % 4 / 2 * FG_LANES + ((lane) & ~3) + (lane) % 2 * 2)
#define FG_UNZIPPED_ODD(lane) (FG_UNZIPPED(lane) + 1)
    return odd ? FG_MIXED(a, b, FG_UNZIPPED_ODD) : FG_MIXED(a, b, FG_UNZIPPED);
}

/* The inverse, which gives a or b. */
FG_INLINE fg_floats fg_zipped(fg_floats evens, fg_floats odds, int second)
{
#define FG_ZIPPED(lane) ((lane) % 2 * FG_LANES + ((lane) & ~3) + (lane) % 4 / 2)
#define FG_ZIPPED_SECOND(lane) (FG_ZIPPED(lane) + 2)
    return second ? FG_MIXED(evens, odds, FG_ZIPPED_SECOND) : FG_MIXED(evens, odds, FG_ZIPPED);
}

/* Of each pair of runs of `span` lanes, the upper gets the lower's last lane, and the lower gets
 * its lanes of `outside`. */
FG_INLINE fg_floats fg_end_of_lower_run(fg_floats v, int span, fg_floats outside)
{
#define FG_LOWER_END(lane) v[((lane) & -2 * span) + span - 1]
    return fg_select((fg_lane_numbers() & span) != 0, FG_EACH_LANE(FG_LOWER_END), outside);
}
