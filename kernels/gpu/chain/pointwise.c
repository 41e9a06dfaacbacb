/* 1x1 convolutions around a residual sum: see pointwise.hip. */
#include "base/integer.h"
#include "kernels/gpu/chain/links.h"

enum { PIXELS, CHUNK, SPLITS, STAGES, WAVES }; /* configuration values */
enum { MOST_SPLITS = 8, KEPT = 32 };

/* A link that makes the wide tensor, or the branch that is added to it. */
typedef struct source {
    int index, terms, depth, vectors;
    double length;
    int source_at, weights_at, staged_at;
} source;

typedef struct pointwise {
    const fg_task *task;
    source sources[2]; /* the link that ends in the wide tensor, and then the branch */
    int source_count;
    const fg_problem *main, *project;
    int streamed, stored; /* slots of `main`, or 0 */
    int64_t pixels;
    double bytes;
    fg_chunking chunking;
} pointwise;

/* From pixel to pixel of a slot that can be copied in whole rows, or else 0. */
static int64_t pixel_stride(const fg_problem *link, int slot)
{
    const fg_operand *operand = &link->slots[slot];
    if (operand->dtype != link->slots[FG_SLOT_X].dtype ||
        fg_gpu_pack(link, slot, FG_AXIS_C) < FG_LINK_PIECE)
        return 0;
    int64_t stride = 0, pixels = 1;
    for (int axis = FG_AXIS_W; axis >= 0; axis--) {
        if (axis == FG_AXIS_C || link->shape[axis] == 1)
            continue;
        stride = pixels == 1 ? operand->strides[axis] : stride;
        if (operand->strides[axis] != stride * pixels)
            return 0;
        pixels *= link->shape[axis];
    }
    return pixels == 1 ? link->shape[FG_AXIS_C] : stride;
}

static bool read_source(const fg_task *task, int index, source *read, fg_reason *why)
{
    const fg_problem *link = task->chain->links[index];
    int terms = (int)link->conv.channels;
    *read = (source){index, terms, (int)fg_round_up(terms, fg_links_step(task->target)),
                     __builtin_popcount(fg_link_staged(link)), fg_link_length(link)};
    if (!fg_link_is_pointwise(link))
        return fg_refuse(why, "needs dense 1x1 filters");
    bool whole = terms % FG_LINK_PIECE == 0 && link->conv.filters % FG_LINK_PIECE == 0;
    return (whole && fg_gpu_pack(link, FG_SLOT_X, FG_AXIS_C) == FG_LINK_PIECE) ||
           fg_refuse(why, "needs channels last, in aligned multiples of %d", FG_LINK_PIECE);
}

static bool read_chain(const fg_task *task, pointwise *self, fg_reason *why)
{
    const fg_chain *chain = task->chain;
    int main = chain->fed[1] != FG_SLOT_X;
    *self = (pointwise){task, .source_count = 1 + main, .main = chain->links[main],
                        .project = main + 1 < chain->count ? chain->links[main + 1] : NULL};
    if (!fg_links_apply(task, why))
        return false;
    if (chain->count > main + 2 ||
        (self->project && (chain->fed[main + 1] != FG_SLOT_X || !fg_link_projects(self->project))))
        return fg_refuse(
            why, "needs a 1x1 and then one that is added to it, one that reads it, or both");
    for (int i = 0; i <= main; i++)
        if (!read_source(task, main - i, &self->sources[i], why))
            return false;
    const fg_problem *link = self->main;
    int result = fg_problem_result(link);
    self->stored = fg_chain_carries(chain, main, result) ? 0 : result;
    if (self->stored &&
        (fg_expr_slots(&link->after, FG_STORE) != 1u << result || !pixel_stride(link, result)))
        return fg_refuse(why, "needs one wide result, of x's type and with channels last");
    for (int slot = FG_SLOT_W + 1; slot < link->slot_count; slot++)
        if (slot != result && slot != chain->fed[main] && pixel_stride(link, slot))
            self->streamed = slot;
    self->bytes = fg_chain_bytes(chain);
    self->pixels = fg_problem_count(link) / link->conv.filters;
    return true;
}

static bool applies(const fg_task *task, fg_reason *why)
{
    return read_chain(task, &(pointwise){0}, why);
}

static bool lay_out(pointwise *self, const fg_config *config)
{
    const int32_t *value = config->values;
    const fg_target *target = self->task->target;
    int channels = (int)self->main->conv.filters, chunk = value[CHUNK], pixels = value[PIXELS];
    fg_chunking *made = &self->chunking;
    *made = (fg_chunking){channels,
                          self->project ? (int)self->project->conv.filters : 0,
                          pixels,
                          chunk,
                          value[SPLITS],
                          value[STAGES],
                          .chunks = (int)fg_divide_up(channels, chunk * value[SPLITS]),
                          .threads = value[WAVES] * target->wave,
                          .groups = fg_divide_up(self->pixels, pixels) * value[SPLITS]};
    int vectors = 0;
    for (source *each = self->sources; each < self->sources + self->source_count; each++) {
        each->source_at = made->middle_at;
        each->weights_at = made->chunk_bytes;
        each->staged_at = each->weights_at + chunk * fg_operand_pitch(each->depth);
        made->middle_at += pixels * fg_operand_pitch(each->depth);
        made->chunk_bytes = each->staged_at + 4 * chunk * each->vectors;
        vectors += self->task->chain->links[each->index]->slot_count - 2;
    }
    made->project_at = made->chunk_bytes;
    made->chunk_bytes += FG_LINK_TILE * fg_tiles_in(made->filters) * fg_operand_pitch(chunk);
    made->ring_at = made->middle_at + made->stages * pixels * fg_operand_pitch(chunk);
    made->shared_bytes = (int)fg_max(made->ring_at + made->stages * made->chunk_bytes,
                                     pixels * fg_chunking_sums_pitch(made));
    fg_tile_share share = made->expand =
        fg_share_tiles(fg_tiles_in(pixels), fg_tiles_in(chunk), value[WAVES]);
    int sums = self->source_count * share.rows * share.columns * FG_LINK_TILE * FG_LINK_TILE /
               target->wave;
    int operand = target->matrix == FG_MATRIX_WMMA11 ? 8 : 4;
    return fg_chunking_settle(
        self->task, 8, sums + (int)fg_max(2 * operand * (share.rows + 1), operand * vectors), made);
}

static double estimate(const pointwise *self)
{
    const fg_chunking *made = &self->chunking;
    double copied = 2.0 * made->pixels * made->chunk * (!!self->streamed + !!self->stored);
    fg_effort once = {0};
    fg_effort each = {0.17 * copied / made->threads, 2.0 * made->pixels * made->chunk + 2 * copied,
                      copied * (0.27 + 36.0 / made->chunk)};
    for (const source *one = self->sources; one < self->sources + self->source_count; one++) {
        double bytes = 2.0 * made->pixels * one->depth;
        fg_effort_multiply(&each, self->task, made, made->expand, made->expand.columns, one->depth);
        each.instructions += made->expand.rows * made->expand.columns * 1.3 * one->length;
        once.instructions += 3.0 * bytes / made->threads;
        once.local_bytes += bytes;
        once.far_bytes += bytes;
    }
    return fg_chunking_time(self->task, made, self->bytes, once, each);
}

static double cost(const fg_task *task, const fg_config *config)
{
    pointwise self;
    read_chain(task, &self, &(fg_reason){0});
    lay_out(&self, config);
    return estimate(&self);
}

static void try_splits(pointwise *self, fg_config config, fg_shortlist *list)
{
    int32_t *value = config.values;
    int total = (int)fg_divide_up(self->main->conv.filters, value[CHUNK]);
    int most = !self->project ? total : self->task->target->hopper ? MOST_SPLITS : 1;
    for (int splits = 1; splits <= most && splits <= total; splits *= 2) {
        int chunks = (total + splits - 1) / splits;
        value[SPLITS] = splits;
        for (int stages = (int)fg_min(chunks, 2); stages <= fg_min(chunks, 4); stages++) {
            value[STAGES] = stages;
            if (lay_out(self, &config))
                fg_shortlist_add(list, &config, estimate(self));
        }
    }
}

static int configs(const fg_task *task, fg_config all[FG_MAX_CONFIGS])
{
    static const int pixels[] = {16, 32, 48, 64, 96, 128, 192, 256};
    pointwise self;
    read_chain(task, &self, &(fg_reason){0});
    fg_shortlist list = {all, KEPT};
    for (int i = 0; i < FG_COUNT(pixels); i++)
        for (int chunk = 32; chunk <= 128; chunk *= 2)
            for (int waves = 4; waves * task->target->wave <= 512; waves += 4)
                try_splits(&self, (fg_config){{pixels[i], chunk, [WAVES] = waves}}, &list);
    return list.count;
}

static void define_slot(fg_links *links, fg_launch *launch, const pointwise *self, const char *name,
                        int slot)
{
    fg_text_add(&launch->prelude, "#define %s %d\n#define %s_STRIDE %lld\n", name,
                slot ? links->moved[slot] : 0, name,
                (long long)(slot ? pixel_stride(self->main, slot) : 0));
}

static void join_sources(fg_links *links, fg_launch *launch, const pointwise *self)
{
    static const char *const names[] = {"SOURCE", "BRANCH"};
    for (int i = 0; i < self->source_count; i++) {
        const source *each = &self->sources[i];
        fg_operand *x = fg_links_join_x(links, each->index);
        for (int axis = 0; axis < FG_SPATIAL; axis++)
            x->strides[FG_AXIS_D + axis] *=
                self->task->chain->links[each->index]->conv.window.stride[axis];
        fg_text_add(&launch->prelude, "#define %s_TERMS %d\n#define %s_DEPTH %d\n", names[i],
                    each->terms, names[i], each->depth);
    }
}

static void build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    pointwise self;
    read_chain(task, &self, &(fg_reason){0});
    lay_out(&self, config);
    fg_links links = {task, &self.chunking, recipe};
    const source *main = &self.sources[0], *branch = &self.sources[1];
    for (const source *each = main; each < main + self.source_count; each++) {
        fg_links_pack_dense(&links, each->index, each->depth, each->weights_at);
        fg_links_pack_staged(&links, each->index, each->staged_at);
    }
    fg_launch *launch = fg_links_launch(&links, "pointwise.hip", "pointwise_chain");
    if (!launch)
        return;
    fg_chain_parameters *parameters = launch->parameters;
    parameters->across = fg_gpu_divisor(self.main->shape[FG_AXIS_W]);
    parameters->down = fg_gpu_divisor(self.main->shape[FG_AXIS_H]);
    parameters->pixels = self.pixels;
    join_sources(&links, launch, &self);
    fg_gpu_define(launch, "BRANCHES", main->index);
    if (main->index) {
        fg_gpu_define(launch, "BRANCH_SOURCE_AT", branch->source_at);
        fg_gpu_define(launch, "BRANCH_AT", branch->weights_at);
        fg_gpu_define(launch, "BRANCHED_STAGED_AT", branch->staged_at);
        fg_links_join(&links, 0, launch, "BRANCHED_STAGED");
        fg_links_print(&links, launch, "Branched", false);
    }
    fg_links_join(&links, main->index, launch, "EXPANDED_STAGED");
    fg_links_print(&links, launch, "Expanded", true);
    fg_gpu_define(launch, "EXPANDED_STAGED_AT", main->staged_at);
    fg_gpu_define(launch, "MIDDLE_BYTES",
                  self.chunking.pixels * fg_operand_pitch(self.chunking.chunk));
    fg_gpu_define(launch, "FED", main->index ? links.moved[task->chain->fed[1]] : 0);
    define_slot(&links, launch, &self, "STREAMED", self.streamed);
    define_slot(&links, launch, &self, "STORED", self.stored);
    fg_links_bind(&links, launch);
}

const fg_solver fg_gpu_pointwise_chain = {.name = "gpu_pointwise_chain",
                                          .algorithm = "chain",
                                          .anchor = FG_ANCHOR_CHAIN,
                                          .keeps = true,
                                          .gpu = true,
                                          .applies = applies,
                                          .configs = configs,
                                          .cost = cost,
                                          .build = build};
