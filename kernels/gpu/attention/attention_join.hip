// Joins the splits of attention's keys in a fixed order, and runs the epilogue. PARTS threads share
// the splits of each pair of a query's features.
#include "kernels/gpu/attention/attention_pieces.h"
#include "kernels/gpu/device/space.h"

constexpr int PAIRS = (VALUE_FEATURES + 1) / 2;
typedef Partitions<THREADS, PARTS, false> Sharing;

FG_KERNEL(THREADS) attention_join(FG_PARAMETERS(fg_attention_parameters) p)
{
    wait_for_earlier_launch();
    const Index own = Index(blockIdx.x) * Sharing::count + Sharing::partition();
    const Index pair = least(own, Index(p.rows) * PAIRS - 1);
    Index at[RANK] = {pair / PAIRS, 0, 0, pair % PAIRS * 2};
    at[AXIS_TOKEN] = divide(at[AXIS_BATCH], p.queries);
    at[AXIS_HEAD] = divide(at[AXIS_BATCH], p.heads);
    const Partial *partials = partials_of(p, at);
    const int splits = int(p.splits.value);

    f32 top[] = {-0x1.fffffep127f}, sums[3] = {};
#pragma unroll 4
    for (int split = Sharing::member(); split < splits; split += PARTS)
        top[0] = fmaxf(top[0], partials[split].top);
    Sharing::join(top, [](f32 a, f32 b) { return fmaxf(a, b); });
#pragma unroll 4
    for (int split = Sharing::member(); split < splits; split += PARTS) {
        const f32 fade = quick_exp2((partials[split].top - top[0]) * p.exponent);
        const auto values = load_pack<2>(partials[split].sums + at[AXIS_FEATURE]);
        sums[0] += fade * values.at[0];
        sums[1] += fade * values.at[1];
        sums[2] += fade * partials[split].total;
    }
    Sharing::join(sums, [](f32 a, f32 b) { return a + b; });
    const bool blank = is_blank(sums[2]);
    const f32 results[] = {blank ? 0 : sums[0] / sums[2], blank ? 0 : sums[1] / sums[2]};
    if (Sharing::member() == 0 && own == pair)
        run<After, AXIS_FEATURE>(
            p.tensors, at, results,
            VALUE_FEATURES % 2 ? count_before(VALUE_FEATURES, at[AXIS_FEATURE], 2) : 2);
}
