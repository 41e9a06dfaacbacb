// A work-group's piece of attention, and what the kernels that compute and join pieces share.
//
// The prelude defines KEY_FEATURES (of q and k), VALUE_FEATURES, and CAUSAL, ZERO_MASKED_ROWS and
// ZERO_NAN_ROWS, for which see fg_scoring.
#pragma once

#include "kernels/gpu/attention/attention_parameters.h"
#include "kernels/gpu/device/expression.h"

enum { SLOT_Q, SLOT_K, SLOT_V, SLOT_MASK };
enum { AXIS_BATCH, AXIS_HEAD, AXIS_TOKEN, AXIS_FEATURE, RANK };

struct Piece {
    Index corner[RANK]; // of its results
    Index split, first_key, end_key;

    // False for a head that does not exist. A piece has at least one key, though it may be hidden.
    template <int ROWS, int COLUMNS>
    FG_DEVICE bool locate(const fg_attention_parameters &p, Index number)
    {
        corner[AXIS_FEATURE] = VALUE_FEATURES > COLUMNS ? divide(number, p.slices) * COLUMNS : 0;
        split = divide(number, p.splits);
        const Index member = CAUSAL ? divide(number, p.together) : 0;
        const Index tile = divide(number, p.query_tiles);
        // A causal head's last queries have the most work, and so go first.
        corner[AXIS_TOKEN] = (CAUSAL ? Index(p.query_tiles.value) - 1 - tile : tile) * ROWS;
        if constexpr (CAUSAL)
            number = number * Index(p.together.value) + member - Index(p.absent);
        if (CAUSAL && number < 0)
            return false;
        corner[AXIS_HEAD] = divide(number, p.heads);
        corner[AXIS_BATCH] = number;
        first_key = split * Index(p.split_keys);
        end_key = least(first_key + Index(p.split_keys), Index(p.keys));
        if constexpr (CAUSAL)
            end_key = greatest(least(end_key, corner[AXIS_TOKEN] + ROWS + Index(p.causal_offset)),
                               first_key + 1);
        return true;
    }

    FG_DEVICE Index key_head(const fg_attention_parameters &p) const
    {
        Index head = corner[AXIS_HEAD];
        divide(head, p.group);
        return head;
    }
};

// What a split of the keys leaves for one query: its top score, the total of its weights, and the
// weighted sums of the values.
struct alignas(8) Partial {
    f32 top, total, sums[VALUE_FEATURES];
};

// Those of the query at `at`, one for each split.
FG_DEVICE Partial *partials_of(const fg_attention_parameters &p, const Index (&at)[RANK])
{
    const Index head = at[AXIS_BATCH] * Index(p.heads.value) + at[AXIS_HEAD];
    return (Partial *)p.partials +
           (head * Index(p.queries.value) + at[AXIS_TOKEN]) * Index(p.splits.value);
}

// Whether a row with this total of weights gives zeros.
FG_DEVICE bool is_blank(f32 total)
{
    return (ZERO_MASKED_ROWS && total == 0) || (ZERO_NAN_ROWS && total != total);
}
