/* Attention with an online softmax. Each lane has a query of its own, so scores and results are
 * held transposed, a line for each key or feature. The softmax then joins no lanes, and both
 * products broadcast their other operand from rows that need no packing. */
#include "kernels/cpu/attention/attention.h"

#include <float.h>

#include "kernels/cpu/attention/attention_tiles.h"
#include "kernels/cpu/functions.h"

enum { WIDTH = FG_PANEL_WIDTH, TALL = 6, SHORT = 4 /* the rows of a tile */ };
enum { DEPTH_RUN = 128 }; /* lines of q that stay in L1 while the keys pass */

/* Weights of keys this far below the best score are 0, so that their products stay normal. */
#define FARTHEST 69.0f

typedef struct matrix {
    const float *first;
    int64_t row_stride, term_stride;
} matrix;

/* to[row] = to[row] * kept + the sum over terms of a[row][term] * lines[term], for lines of
 * `vectors` vectors. Without `kept`, `to` is not read. */
typedef struct product {
    matrix a;
    const float *lines, *kept;
    float *to;
    int64_t rows, terms;
} product;

FG_INLINE void multiply_tile(int height, int vectors, const product *work, int64_t first)
{
    int64_t rows = work->rows - first, step = work->a.term_stride, offsets[TALL];
    fg_floats sums[TALL][FG_PANEL_VECTORS];
    FG_EACH (row, height) {
        offsets[row] = fg_min(row, rows - 1) * work->a.row_stride;
        FG_OPAQUE(offsets[row]);
        FG_EACH (v, vectors)
            sums[row][v] = fg_splat(0);
    }
    const float *a = work->a.first + first * work->a.row_stride, *line = work->lines;
    for (const float *end = line + work->terms * WIDTH; line < end; line += WIDTH, a += step) {
        fg_floats b[FG_PANEL_VECTORS];
        FG_OPAQUE(a);
        FG_EACH (v, vectors)
            b[v] = fg_load(line + v * FG_LANES);
        FG_EACH (row, height) {
            fg_floats factor = fg_splat(a[offsets[row]]);
            FG_EACH (v, vectors)
                sums[row][v] = fg_fma(factor, b[v], sums[row][v]);
        }
    }
    const float *kept = work->kept;
    float *to = work->to + first * WIDTH;
    FG_EACH (row, height) {
        if (row >= rows)
            break;
        FG_EACH (v, vectors) {
            float *at = to + row * WIDTH + v * FG_LANES;
            fg_floats sum = sums[row][v];
            fg_store(at, kept ? fg_fma(fg_load(at), fg_load(kept + v * FG_LANES), sum) : sum);
        }
    }
}

FG_INLINE void multiply_rows(int vectors, const product *work)
{
    int64_t first = 0;
    /* Two short tiles waste less than a tall one and a nearly empty one. */
    for (int64_t left = work->rows; left > 2 * SHORT || (left > SHORT && left <= TALL);
         left -= TALL, first += TALL)
        multiply_tile(TALL, vectors, work, first);
    for (; first < work->rows; first += SHORT)
        multiply_tile(SHORT, vectors, work, first);
}

static void multiply(int vectors, const product *work)
{
#define WIDTH_CASE(unused, count) \
    if (vectors == (count))       \
        multiply_rows(count, work);
    FG_EACH_WIDTH(WIDTH_CASE, )
}

/* Some queries of one head, and the keys that they are meeting. */
typedef struct panel {
    const fg_cpu_attention *given;
    float *room, *lines;
    int64_t batch, head, query, count;
    int vectors;
    int64_t key, keys;
} panel;

static float *line_of(const panel *self, int64_t line) { return self->lines + line * WIDTH; }

static float *results_of(const panel *self)
{
    return line_of(self, FG_RUNNING_LINES + self->given->query_lines);
}

static float *total_of(const panel *self)
{
    return results_of(self) + self->given->shape[FG_AXIS_FEATURE] * WIDTH;
}

static fg_cpu_block block_of(const panel *self, int64_t rows)
{
    return (fg_cpu_block){{self->batch, self->head, self->query},
                          FG_AXIS_TOKEN,
                          FG_AXIS_FEATURE,
                          self->count,
                          rows,
                          .pitch = WIDTH};
}

/* Spare lanes get zeros, as what they held could be subnormal, and so slow. */
static void load_lines(const fg_cpu_program *load, fg_cpu_block block, float *to)
{
    for (int64_t row = 0; row < block.rows && block.count % FG_LANES; row++)
        fg_store(to + row * WIDTH + block.count / FG_LANES * FG_LANES, fg_splat(0));
    block.values = to;
    if (block.rows)
        load->run(load, &block);
}

static void start_panel(const panel *self)
{
    const fg_cpu_attention *given = self->given;
    load_lines(&given->loads[FG_ATTENTION_Q], block_of(self, given->attention.depth),
               line_of(self, FG_RUNNING_LINES));
    if (given->on_tiles)
        FG_NAME(fg_pair_lines)
    (line_of(self, FG_RUNNING_LINES), given->attention.depth, self->count,
     line_of(self, FG_RUNNING_LINES));
    /* A finite top gives a hidden key a weight of 0 even where no other has been seen. */
    FG_EACH (v, FG_PANEL_VECTORS) {
        fg_store(line_of(self, FG_LINE_TOP) + v * FG_LANES, fg_splat(-FLT_MAX));
        fg_store(total_of(self) + v * FG_LANES, fg_splat(0));
    }
}

static void score(const panel *self, matrix keys, float *scores)
{
    int64_t depth = self->given->attention.depth, done = 0;
    float ones[WIDTH];
    FG_EACH (v, FG_PANEL_VECTORS)
        fg_store(ones + v * FG_LANES, fg_splat(1));
    do {
        multiply(self->vectors,
                 &(product){keys, line_of(self, FG_RUNNING_LINES + done), done ? ones : NULL,
                            scores, self->keys, fg_min(depth - done, DEPTH_RUN)});
        done += DEPTH_RUN;
        keys.first += done < depth ? DEPTH_RUN * keys.term_stride : 0;
    } while (done < depth);
}

static void cap_scores(const panel *self, float *scores)
{
    float cap = self->given->attention.scoring.softcap;
    for (float *line = scores; line < scores + self->keys * WIDTH; line += WIDTH)
        for (float *at = line; at < line + self->vectors * FG_LANES; at += FG_LANES)
            fg_store(at, fg_tanh(fg_load(at) / cap) * cap);
}

static void mask_scores(const panel *self, float *scores)
{
    const fg_cpu_attention *given = self->given;
    float *mask = self->room + given->mask_at;
    fg_cpu_block block = block_of(self, self->keys);
    block.at[FG_AXIS_BATCH] %= given->attention.mask_batch;
    block.at[FG_AXIS_FEATURE] = self->key;
    load_lines(&given->loads[FG_ATTENTION_MASK], block, mask);
    fg_floats hidden = fg_splat(given->attention.scoring.mask_value);
    bool selects = given->selects;
    for (int64_t first = 0, end = self->keys * WIDTH; first < self->count; first += FG_LANES) {
        for (int64_t at = first; at < end; at += WIDTH) {
            fg_floats value = fg_load(scores + at), element = fg_load(mask + at);
            fg_store(scores + at,
                     selects ? fg_select((fg_ints)element != 0, value, hidden) : value + element);
        }
    }
}

static void hide_later_keys(const panel *self, float *scores)
{
    /* The first lane that sees the block's first key. */
    int64_t lane = self->key - self->given->attention.scoring.causal_offset - self->query;
    for (int64_t key = fg_max(1 - lane, 0); key < self->keys; key++) {
        for (int v = 0; v < self->vectors; v++) {
            float *at = scores + key * WIDTH + v * FG_LANES;
            fg_ints sees = fg_lane_numbers() >= (int)(lane + key) - v * FG_LANES;
            fg_store(at, fg_select(sees, fg_load(at), fg_splat(-INFINITY)));
        }
    }
}

/* exp(x), for x that is at most 0 or is NaN. */
FG_INLINE void weigh_each(fg_floats *x, int count)
{
    fg_floats powers[FG_TOGETHER];
    FG_EACH (i, count)
        powers[i] = x[i] * 1.44269504f;
    fg_exp2_each(powers, count);
    FG_EACH (i, count)
        x[i] = (fg_floats)((fg_ints)powers[i] & ~(x[i] < -FARTHEST));
}

FG_INLINE fg_floats weight_of(fg_floats x)
{
    weigh_each(&x, 1);
    return x;
}

/* A NaN is passed over here, and spoils the total. */
FG_INLINE fg_floats highest(const float *scores, int64_t keys, fg_floats top)
{
    fg_floats tops[] = {top, top, top, top};
    int64_t key = 0;
    for (; key + FG_COUNT(tops) <= keys; key += FG_COUNT(tops))
        FG_EACH (i, FG_COUNT(tops))
            tops[i] = fg_greater(fg_load(scores + (key + i) * WIDTH), tops[i]);
    for (; key < keys; key++)
        tops[0] = fg_greater(fg_load(scores + key * WIDTH), tops[0]);
    return fg_greater(fg_greater(tops[0], tops[1]), fg_greater(tops[2], tops[3]));
}

/* Turns scores into weights, and sets the factor by which the earlier weights fade. */
FG_INTERLEAVED static void weigh(const panel *self, float *scores)
{
    for (int64_t lane = 0; lane < self->count; lane += FG_LANES) {
        float *top_at = line_of(self, FG_LINE_TOP) + lane;
        float *total_at = total_of(self) + lane;
        fg_floats before = fg_load(top_at), top = highest(scores + lane, self->keys, before);
        fg_floats fade = weight_of(before - top), total = fg_splat(0);
        float *at = scores + lane, *end = at + self->keys * WIDTH;
        for (; end - at >= FG_TOGETHER * WIDTH; at += FG_TOGETHER * WIDTH) {
            fg_floats weights[FG_TOGETHER];
            FG_EACH (i, FG_TOGETHER)
                weights[i] = fg_load(at + i * WIDTH) - top;
            weigh_each(weights, FG_TOGETHER);
            FG_EACH (i, FG_TOGETHER) {
                fg_store(at + i * WIDTH, weights[i]);
                total += weights[i];
            }
        }
        for (; at < end; at += WIDTH) {
            fg_floats weight = weight_of(fg_load(at) - top);
            fg_store(at, weight);
            total += weight;
        }
        fg_store(top_at, top);
        fg_store(total_at, fg_fma(fg_load(total_at), fade, total));
        fg_store(line_of(self, FG_LINE_FADE) + lane, fade);
    }
}

/* How many of the first keys some query of the panel sees. */
static int64_t keys_seen(const panel *self)
{
    const fg_attention *attention = &self->given->attention;
    int64_t end = self->query + self->count + attention->scoring.causal_offset;
    return attention->scoring.causal ? fg_min(end, attention->keys) : attention->keys;
}

/* Long sums are made in two levels, so that their error hardly grows with the keys. This adds the
 * running sums to the settled ones and clears them, or after the last key leaves the whole there.
 */
static void settle(const panel *self, bool first, bool last)
{
    int64_t size = (self->given->shape[FG_AXIS_FEATURE] + 1) * WIDTH;
    float *sums = results_of(self), *settled = sums + size;
    for (int64_t lane = 0; lane < self->count; lane += FG_LANES) {
        float *earlier = line_of(self, FG_LINE_SETTLED_TOP) + lane;
        fg_floats top = fg_load(line_of(self, FG_LINE_TOP) + lane);
        fg_floats fade = first ? fg_splat(0) : weight_of(fg_load(earlier) - top);
        fg_store(earlier, top);
        for (int64_t at = lane; at < size; at += WIDTH) {
            fg_floats sum = fg_load(sums + at);
            sum = first ? sum : fg_fma(fg_load(settled + at), fade, sum);
            fg_store(settled + at, sum);
            fg_store(sums + at, last ? sum : fg_splat(0));
        }
    }
}

static void attend_block(const panel *self, matrix keys, matrix values)
{
    const fg_cpu_attention *given = self->given;
    float *scores = self->room + given->scores_at;
    const fg_tile_panel tiled = {given, self->room, self->count, self->keys};
    if (given->on_tiles)
        FG_NAME(fg_score_on_tiles)(&tiled, line_of(self, FG_RUNNING_LINES), scores);
    else
        score(self, keys, scores);
    if (given->attention.scoring.softcap > 0)
        cap_scores(self, scores);
    if (given->attention.mask_batch)
        mask_scores(self, scores);
    if (given->attention.scoring.causal)
        hide_later_keys(self, scores);
    weigh(self, scores);
    const float *fade = self->key ? line_of(self, FG_LINE_FADE) : NULL;
    if (given->on_tiles)
        FG_NAME(fg_weigh_on_tiles)(&tiled, scores, fade, results_of(self));
    else
        multiply(self->vectors, &(product){{values.first, values.term_stride, values.row_stride},
                                           scores,
                                           fade,
                                           results_of(self),
                                           given->shape[FG_AXIS_FEATURE],
                                           self->keys});
    int64_t level = FG_LEVEL_BLOCKS * given->block, done = self->key + self->keys;
    bool first = done <= level, last = done == keys_seen(self);
    if (last ? !first : done % level == 0)
        settle(self, first, last);
}

static void finish_panel(const panel *self)
{
    const fg_cpu_attention *given = self->given;
    const fg_scoring *scoring = &given->attention.scoring;
    int64_t features = given->shape[FG_AXIS_FEATURE];
    float *results = results_of(self);
    if (keys_seen(self) <= 0)
        memset(results, 0, (size_t)features * WIDTH * sizeof *results);
    for (int64_t lane = 0; lane < self->count; lane += FG_LANES) {
        fg_floats total = fg_load(total_of(self) + lane), scale = 1 / total;
        fg_ints blank = ((total == 0) & -(int)scoring->zero_masked_rows) |
                        (fg_is_nan(total) & -(int)scoring->zero_nan_rows);
        for (float *at = results + lane; at < results + features * WIDTH; at += WIDTH)
            fg_store(at, (fg_floats)((fg_ints)(fg_load(at) * scale) & ~blank));
    }
    fg_cpu_block block = block_of(self, features);
    block.anchors = results;
    given->after.run(&given->after, &block);
}

/* The block's rows of k or v as f32. */
static matrix fetch(const panel *self, int operand, int64_t features, float *copy)
{
    const fg_cpu_attention *given = self->given;
    const fg_cpu_program *load = &given->loads[operand];
    int64_t group = given->shape[FG_AXIS_HEAD] / given->attention.key_heads;
    fg_cpu_block block = {{self->batch, self->head / group, self->key},
                          FG_AXIS_FEATURE,
                          FG_AXIS_TOKEN,
                          features,
                          self->keys,
                          .values = copy,
                          .pitch = features};
    const int64_t *strides = load->strides[operand];
    if (features && given->in_place)
        return (matrix){(const float *)load->pointers[operand] +
                            fg_offset(strides, block.at, FG_ATTENTION_RANK),
                        strides[FG_AXIS_TOKEN], strides[FG_AXIS_FEATURE]};
    if (features)
        load->run(load, &block);
    return (matrix){copy, features, 1};
}

/* The item's panel that starts `first` queries in. */
static panel panel_at(const panel *item, int64_t first)
{
    panel part = *item;
    part.lines += first / WIDTH * item->given->panel;
    part.query += first;
    part.count = fg_min(item->count - first, WIDTH);
    part.vectors = (int)fg_divide_up(part.count, FG_LANES);
    part.keys = fg_min(item->keys, keys_seen(&part) - item->key);
    return part;
}

void FG_NAME(fg_attend)(const void *argument, size_t index, size_t worker)
{
    const fg_cpu_attention *given = argument;
    const int64_t *shape = given->shape;
    const int64_t items[] = {shape[FG_AXIS_BATCH], shape[FG_AXIS_HEAD],
                             fg_divide_up(shape[FG_AXIS_TOKEN], given->queries)};
    int64_t at[FG_COUNT(items)];
    fg_unflatten((int64_t)index, items, FG_COUNT(items), at);
    float *room = given->rooms + (int64_t)worker * given->room;
    panel item = {given, room, room + given->panels_at, at[0], at[1], at[2] * given->queries};
    item.count = fg_min(given->queries, shape[FG_AXIS_TOKEN] - item.query);

    for (int64_t first = 0; first < item.count; first += WIDTH) {
        panel part = panel_at(&item, first);
        start_panel(&part);
    }
    if (given->on_tiles)
        FG_NAME(fg_configure_tiles)(FG_TILE_ROW_BYTES);
    for (int64_t end = keys_seen(&item); item.key < end; item.key += given->block) {
        item.keys = fg_min(given->block, end - item.key);
        matrix keys = {0}, values = {0};
        if (given->on_tiles) {
            int64_t group = shape[FG_AXIS_HEAD] / given->attention.key_heads;
            const int64_t corner[FG_ATTENTION_RANK] = {item.batch, item.head / group, item.key};
            FG_NAME(fg_fetch_for_tiles)(&(fg_tile_panel){given, room, .keys = item.keys}, corner);
        } else {
            keys = fetch(&item, FG_ATTENTION_K, given->attention.depth, room + given->keys_at);
            values = fetch(&item, FG_ATTENTION_V, shape[FG_AXIS_FEATURE], room + given->values_at);
        }
        for (int64_t first = 0; first < item.count; first += WIDTH) {
            panel part = panel_at(&item, first);
            if (part.keys > 0)
                attend_block(&part, keys, values);
        }
    }
    if (given->on_tiles)
        FG_NAME(fg_configure_tiles)(0);
    for (int64_t first = 0; first < item.count; first += WIDTH) {
        panel part = panel_at(&item, first);
        finish_panel(&part);
    }
}
