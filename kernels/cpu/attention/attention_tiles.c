#include "kernels/cpu/attention/attention_tiles.h"

#include "kernels/cpu/elements.h"
#include "kernels/cpu/transpose.h"

enum { WIDTH = FG_PANEL_WIDTH, PAIR = 2 * FG_TILE_SIDE /* of tiles */ };

FG_INLINE fg_floats join(fg_halves first, fg_halves second)
{
    return (fg_floats)(fg_extend_halves(first) | fg_extend_halves(second) << 16);
}

void FG_NAME(fg_pair_lines)(const float *from, int64_t count, int64_t queries, float *to)
{
    for (int64_t line = 0; line < fg_round_up(count, FG_TILE_TERMS); line += 2)
        for (int64_t lane = 0; lane < queries; lane += FG_LANES) {
            fg_halves halves[2] = {0};
            FG_EACH (i, 2)
                if (line + i < count)
                    halves[i] = fg_quickly_to_bf16(fg_load(from + (line + i) * WIDTH + lane));
            fg_store(to + line / 2 * WIDTH + lane, join(halves[0], halves[1]));
        }
}

/* `count` may be 0 or less. */
FG_INLINE fg_halves load_halves(const uint16_t *from, int64_t count)
{
    fg_halves halves = {0};
    if (count >= FG_LANES) {
        memcpy(&halves, from, sizeof halves);
    } else if (count > 0) {
        fg_floats staged = fg_load_first(FG_BF16, from, count);
        memcpy(&halves, &staged, sizeof halves);
    }
    return halves;
}

void FG_NAME(fg_fetch_for_tiles)(const fg_tile_panel *panel, const int64_t *corner)
{
    const fg_cpu_attention *given = panel->given;
    const fg_cpu_program *program = &given->after;
    const int64_t *strides = program->strides[FG_ATTENTION_K];
    const uint16_t *from = (const uint16_t *)program->pointers[FG_ATTENTION_K] +
                           fg_offset(strides, corner, FG_ATTENTION_RANK);
    uint16_t *keys = (uint16_t *)(panel->room + given->keys_at);
    for (int64_t key = 0; key < panel->keys; key++)
        for (int64_t i = 0; i < given->query_lines; i += FG_LANES) {
            fg_halves halves =
                load_halves(from + key * strides[FG_AXIS_TOKEN] + i, given->attention.depth - i);
            memcpy(keys + key * given->query_lines + i, &halves, sizeof halves);
        }
    strides = program->strides[FG_ATTENTION_V];
    from = (const uint16_t *)program->pointers[FG_ATTENTION_V] +
           fg_offset(strides, corner, FG_ATTENTION_RANK);
    float *values = panel->room + given->values_at;
    int64_t features = given->shape[FG_AXIS_FEATURE], pitch = strides[FG_AXIS_TOKEN];
    for (int64_t first = 0; first < fg_round_up(panel->keys, FG_TILE_TERMS); first += 2 * FG_LANES)
        for (int64_t feature = 0; feature < features; feature += FG_LANES) {
            fg_floats block[FG_LANES];
            for (int64_t lane = 0, key = first; lane < FG_LANES; lane++, key += 2) {
                fg_halves halves[2] = {0};
                FG_EACH (i, 2)
                    if (key + i < panel->keys)
                        halves[i] =
                            load_halves(from + (key + i) * pitch + feature, features - feature);
                block[lane] = join(halves[0], halves[1]);
            }
            fg_transpose(block);
            FG_EACH (lane, FG_LANES)
                fg_store(values + ((feature + lane) * given->block + first) / 2, block[lane]);
        }
}

/* Up to two tiles of rows of bf16, times the paired lines, for every query. */
static void multiply(const fg_tile_panel *panel, const float *rows, int64_t row_count,
                     int64_t row_terms, int64_t terms, const float *lines, float *to)
{
    const char *a = (const char *)rows;
    for (int64_t lane = 0; lane < panel->queries; lane += PAIR) {
        const char *b = (const char *)(lines + lane);
        const fg_tile_call call = {
            .dtype = FG_BF16,
            .step_bytes = FG_TILE_ROW_BYTES,
            .a = {a, row_count > FG_TILE_SIDE ? a + FG_TILE_SIDE * 2 * row_terms : NULL},
            .a_pitch = 2 * row_terms,
            .runs = &(int64_t){0},
            .run_count = 1,
            .run_steps = fg_divide_up(terms, FG_TILE_TERMS),
            .b = {b, panel->queries - lane > FG_TILE_SIDE ? b + FG_TILE_ROW_BYTES : NULL},
            .b_pitch = 4 * WIDTH,
            .b_step = 4 * WIDTH * FG_TILE_SIDE,
            .sums = to + lane,
            .sum_pitch = WIDTH};
        FG_NAME(fg_multiply_tiles)(&call);
    }
}

void FG_NAME(fg_score_on_tiles)(const fg_tile_panel *panel, const float *queries, float *scores)
{
    const fg_cpu_attention *given = panel->given;
    const int64_t depth = given->query_lines;
    for (int64_t key = 0; key < panel->keys; key += PAIR)
        multiply(panel, panel->room + given->keys_at + key * depth / 2, panel->keys - key, depth,
                 depth, queries, scores + key * WIDTH);
    const float scale = given->attention.scoring.scale;
    for (int64_t lane = 0, end = panel->keys * WIDTH; lane < panel->queries; lane += FG_LANES)
        for (int64_t at = lane; at < end; at += WIDTH)
            fg_store(scores + at, fg_load(scores + at) * scale);
}

void FG_NAME(fg_weigh_on_tiles)(const fg_tile_panel *panel, float *weights, const float *fade,
                                float *results)
{
    const fg_cpu_attention *given = panel->given;
    float *sums = panel->room + given->sums_at;
    FG_NAME(fg_pair_lines)(weights, panel->keys, panel->queries, weights);
    for (int64_t first = 0; first < given->shape[FG_AXIS_FEATURE]; first += PAIR) {
        int64_t count = fg_min(given->shape[FG_AXIS_FEATURE] - first, PAIR);
        multiply(panel, panel->room + given->values_at + first * given->block / 2, count,
                 given->block, panel->keys, weights, sums);
        float *to = results + first * WIDTH;
        for (int64_t lane = 0; lane < panel->queries; lane += FG_LANES)
            for (int64_t at = lane; at < count * WIDTH; at += WIDTH)
                fg_store(to + at,
                         fade ? fg_fma(fg_load(to + at), fg_load(fade + lane), fg_load(sums + at))
                              : fg_load(sums + at));
    }
}
