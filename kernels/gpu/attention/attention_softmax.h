// The online softmax over one row of tiles, in the registers that the matrix unit left it in.
//
// Besides what attention_mask.h needs, the prelude defines these flags:
//   CAPPED        see fg_scoring
//   SCALES_LATE   scores are products times a positive scale, which joins the exponent
#pragma once

#include "kernels/gpu/attention/attention_mask.h"

// f32 sums carry forward what each addition loses, so that their error does not grow with the keys.
constexpr bool SETTLES = same_type<Element, f32>;

template <class Join> FG_DEVICE f32 across_row(f32 value, Join join)
{
#pragma unroll
    for (int distance = 1; distance < Unit::LANES_ACROSS; distance *= 2)
        value = join(value, shuffle(value, lane_index() ^ distance));
    return value;
}

// Calls visit(sum, row, column) for each of a lane's sums; `row` counts the lane's own.
template <int COUNT, class Visit> FG_DEVICE void for_each_sum(Sum (&sums)[COUNT], Visit visit)
{
#pragma unroll
    for (int tile = 0; tile < COUNT; tile++)
#pragma unroll
        for (int i = 0; i < SUMS; i++)
            visit(sums[tile].at[i], lane_row_of(i), tile * TILE + Unit::column(i));
}

// The factor by which each of a lane's rows' earlier weights fade.
struct Fade {
    f32 of[LANE_ROWS];

    template <int COUNT> FG_DEVICE void apply(Sum (&sums)[COUNT]) const
    {
        bool any = false;
#pragma unroll
        for (int row = 0; row < LANE_ROWS; row++)
            any |= of[row] != 1;
        if (any)
            for_each_sum(sums, [&](f32 &sum, int row, int) { sum *= of[row]; });
    }
};

// A lane's share of TILE queries.
struct Softmax {
    Index first_query;
    f32 top[LANE_ROWS], total[LANE_ROWS], lost[LANE_ROWS]; // a total is of this lane's keys alone

    FG_DEVICE Index query(int row) const { return first_query + Unit::row(row * Unit::PAIR); }

    // A finite top gives a hidden key a weight of 0 even where no other has been seen.
    FG_DEVICE void start(Index first)
    {
        first_query = first;
#pragma unroll
        for (int row = 0; row < LANE_ROWS; row++) {
            top[row] = -0x1.fffffep127f;
            total[row] = lost[row] = 0;
        }
    }

    // Hides the keys past the last, and those that `causal` hides, in the tiles that have any.
    FG_DEVICE void hide(const fg_attention_parameters &p, Index first_key,
                        Sum (&scores)[KEY_TILES]) const
    {
        // Query 0 would see `reach` of the keys from the block's first on.
        const Index keys = Index(p.keys) - first_key,
                    reach = Index(p.causal_offset) + 1 - first_key;
        auto seen_by = [&](Index query) { return CAUSAL ? least(keys, query + reach) : keys; };
        const Index seen_by_all = seen_by(first_query);
        if (seen_by_all >= KEYS)
            return;
#pragma unroll
        for (int tile = 0; tile < KEY_TILES; tile++) {
            if (!CAUSAL && seen_by_all >= (tile + 1) * TILE)
                continue;
#pragma unroll
            for (int i = 0; i < SUMS; i++) {
                const Index seen = seen_by(query(lane_row_of(i))) - Unit::column(0);
                const int key = tile * TILE + (Unit::column(i) - Unit::column(0));
                f32 &score = scores[tile].at[i];
                score = key < afresh(seen) ? score : bit_cast<f32>(0xff800000u);
            }
        }
    }

    // Turns products into scores.
    FG_DEVICE void score(const fg_attention_parameters &p, const Mask &mask, Index first_key,
                         Sum (&scores)[KEY_TILES]) const
    {
        if constexpr (!SCALES_LATE)
            for_each_sum(scores, [&](f32 &score, int, int) { score *= p.scale; });
        if constexpr (CAPPED)
            for_each_sum(scores, [&](f32 &score, int, int) {
                score = p.softcap * tanhf(score * p.over_softcap);
            });
        mask.apply(p, scores);
        hide(p, first_key, scores);
    }

    // Takes each row's top up to its highest score. 16-bit weights let it lag by a factor of 8, so
    // that the sums seldom need to fade. A NaN is passed over here, and spoils the total.
    FG_DEVICE Fade raise_tops(const fg_attention_parameters &p, const Sum (&scores)[KEY_TILES])
    {
        constexpr f32 LAG = SETTLES ? 0 : 3;
        f32 highest[SUMS];
#pragma unroll
        for (int i = 0; i < SUMS; i++) {
            highest[i] = scores[0].at[i];
#pragma unroll
            for (int tile = 1; tile < KEY_TILES; tile++)
                highest[i] = fmaxf(highest[i], scores[tile].at[i]);
            if (i >= LANE_ROWS * Unit::PAIR || i % Unit::PAIR) {
                f32 &first = highest[lane_row_of(i) * Unit::PAIR];
                first = fmaxf(first, highest[i]);
            }
        }
        Fade fade;
#pragma unroll
        for (int row = 0; row < LANE_ROWS; row++) {
            const f32 now =
                across_row(highest[row * Unit::PAIR], [](f32 a, f32 b) { return fmaxf(a, b); });
            const f32 drop = (top[row] - now) * p.exponent;
            const bool rises = drop < -LAG;
            fade.of[row] = rises ? quick_exp2(drop) : 1;
            top[row] = rises ? now : top[row];
        }
        return fade;
    }

    // Turns scores into weights.
    FG_DEVICE Fade weigh(const fg_attention_parameters &p, Sum (&scores)[KEY_TILES])
    {
        // Weights that are to be f16 are raised, so that few are subnormal. The total is as well.
        constexpr f32 RAISE = same_type<Element, f16> ? 12 : 0;
        const Fade fade = raise_tops(p, scores);
        // One multiply-add can take the top off as well, while the rounding of its share is far
        // below that of a 16-bit weight. A mask of -3.4e38 would even overflow.
        f32 shift[LANE_ROWS];
        bool in_two_steps = SETTLES;
#pragma unroll
        for (int row = 0; row < LANE_ROWS; row++) {
            total[row] *= fade.of[row];
            lost[row] = SETTLES ? lost[row] * fade.of[row] : 0;
            shift[row] = fmaf(-top[row], p.exponent, RAISE);
            in_two_steps |= !(fabsf(shift[row]) < 512);
        }
        if (in_two_steps)
            for_each_sum(scores, [&](f32 &score, int row, int) {
                score -= top[row];
                shift[row] = RAISE;
            });
        for_each_sum(scores, [&](f32 &score, int row, int) {
            score = quick_exp2(fmaf(score, p.exponent, shift[row]));
            (SETTLES ? lost : total)[row] += score;
        });
#pragma unroll
        for (int row = 0; SETTLES && row < LANE_ROWS; row++)
            settle_sum(total[row], lost[row]);
        return fade;
    }

    // Of all the row's keys. Every lane takes part.
    FG_DEVICE f32 whole_total(int row) const
    {
        return across_row(total[row], [](f32 a, f32 b) { return a + b; });
    }
};
