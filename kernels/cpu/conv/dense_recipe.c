#include "kernels/cpu/conv/dense_recipe.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/cost.h"

enum { INNERMOST = FG_SUM_RANK - 1, HEIGHT = 1 };

/* X as the micro-kernel reads it, in bytes. The stride of FG_AXIS_C is from word to word. */
typedef struct input_view {
    int64_t strides[FG_CONV_RANK], group_stride;
} input_view;

/* A band's inputs fill about a quarter of a core's cache, and every thread has some. */
static int64_t band_rows(const fg_task *task, fg_word word)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    int64_t row_bytes = conv->groups * window->input[0] * window->input[2] *
                        fg_channel_words(conv, word) * FG_WORD_BYTES;
    int64_t rows = task->target->l2_bytes / 4 / row_bytes / window->stride[HEIGHT];
    int64_t bands = fg_divide_up(task->target->units, conv->batch);
    return fg_even_part(window->output[HEIGHT], fg_min(rows, window->output[HEIGHT] / bands), 1);
}

static input_view view_input(const fg_task *task, const fg_config *config)
{
    const fg_problem *problem = task->problem;
    const fg_conv *conv = &problem->conv;
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    fg_word word = (fg_word)config->values[WORD];
    input_view view = {0};
    if (config->values[STAGING] == IN_PLACE) {
        int64_t size = (int64_t)fg_dtype_size(x->dtype);
        for (int axis = 0; axis < FG_CONV_RANK; axis++)
            view.strides[axis] = x->strides[axis] * size;
        view.strides[FG_AXIS_C] *= fg_word_parts(word);
        view.group_stride = conv->x_group_stride * size;
        return view;
    }
    view.strides[FG_AXIS_C] = FG_WORD_BYTES;
    int64_t stride = fg_channel_words(conv, word) * FG_WORD_BYTES;
    const fg_window *window = &conv->window;
    int64_t size[] = {conv->batch, window->input[0], window->input[HEIGHT], window->input[2]};
    if (config->values[STAGING] == STAGED_IN_BANDS) {
        size[0] = 1;
        size[1 + HEIGHT] = fg_min(window->input[HEIGHT],
                                  fg_rows_under(fg_row_window_of(window), band_rows(task, word)));
    }
    for (int axis = FG_PIXEL_RANK - 1; axis >= 0; axis--) {
        view.strides[fg_pixel_axis(axis)] = axis || size[0] > 1 ? stride : 0;
        stride *= size[axis];
    }
    view.group_stride = stride;
    return view;
}

int64_t fg_dense_staged_bytes(const fg_task *task, const fg_config *config)
{
    int64_t copies = config->values[STAGING] == STAGED_IN_BANDS ? task->target->units : 1;
    return copies * task->problem->conv.groups * view_input(task, config).group_stride;
}

static fg_dense_sum order_sum(const fg_conv *conv, const input_view *view, const fg_config *config)
{
    const fg_window *window = &conv->window;
    fg_dense_sum sum = {0};
    for (int count = 0; count < FG_SUM_RANK; count++) {
        int tap = count - 1, place = count;
        int64_t size = tap < 0 ? fg_channel_words(conv, config->values[WORD]) : window->kernel[tap];
        int64_t step = view->strides[FG_AXIS_D + tap] * (tap < 0 ? 1 : window->dilation[tap]);
        for (; place > 0 && sum.size[place - 1] > 1; place--) {
            if (size > 1 && llabs(step) <= llabs(sum.step[place - 1]))
                break;
            sum.tap_axis[place] = sum.tap_axis[place - 1];
            sum.size[place] = sum.size[place - 1];
            sum.step[place] = sum.step[place - 1];
        }
        sum.tap_axis[place] = tap;
        sum.size[place] = size;
        sum.step[place] = step;
    }
    sum.depth = fg_product(sum.size, FG_SUM_RANK);
    int64_t room = fg_min(config->values[CHUNK_DEPTH], FG_MOST_RUNS * sum.size[INNERMOST]);
    if (config->values[WORD] == FG_WORD_F32)
        room = fg_min(room, FG_LONGEST_FLOAT_SUM);
    for (int axis = INNERMOST; axis >= 0; axis--) {
        sum.chunk_size[axis] = fg_even_part(sum.size[axis], room, 1);
        sum.chunks[axis] = fg_divide_up(sum.size[axis], sum.chunk_size[axis]);
        room = fg_max(1, room / sum.size[axis]);
    }
    return sum;
}

/* Each thread starts on its own pixels or, under FILTERS_OUTER, on its own filters. */
static void divide_work(const fg_task *task, const fg_config *config, fg_dense *dense)
{
    int64_t units = task->target->units, others = dense->groups * dense->splits;
    dense->filters_outer = config->values[FILTERS_OUTER];
    dense->block_filters = fg_even_part(dense->padded_filters, FG_BLOCK_FILTERS, FG_LINE_FLOATS);
    dense->panel = (int)fg_min(fg_panel_width(fg_isa_of(task->target)), dense->block_filters);
    dense->blocks = fg_divide_up(dense->pixels, config->values[BLOCK_PIXELS]);
    int64_t spans = fg_divide_up(dense->filters, dense->block_filters);
    int64_t shared = dense->filters_outer ? others * spans : others;
    while (shared * dense->blocks % units && (dense->blocks + 1) * FG_TILE_ROWS <= dense->pixels)
        dense->blocks++;
    int64_t wanted =
        units > 1 ? fg_divide_up(units * ITEMS_FOR_A_THREAD, dense->blocks * others) : 1;
    dense->span_filters =
        dense->block_filters * (dense->filters_outer ? 1 : fg_divide_up(spans, wanted));
    spans = fg_divide_up(dense->filters, dense->span_filters);
    dense->items[FG_ITEM_SPLIT] = dense->splits;
    dense->items[FG_ITEM_GROUP] = dense->groups;
    dense->items[FG_ITEM_OUTER] = dense->filters_outer ? spans : dense->blocks;
    dense->items[FG_ITEM_INNER] = dense->filters_outer ? dense->blocks : spans;
}

void fg_dense_describe(const fg_task *task, const fg_config *config, fg_dense *dense)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_window *window = &conv->window;
    input_view view = view_input(task, config);
    dense->word = (fg_word)config->values[WORD];
    dense->window_origin = -fg_offset(view.strides + FG_AXIS_D, window->pad, FG_SPATIAL);
    for (int axis = 0; axis < FG_PIXEL_RANK; axis++)
        dense->pixel_steps[axis] =
            view.strides[fg_pixel_axis(axis)] * (axis ? window->stride[axis - 1] : 1);
    dense->group_step = view.group_stride;
    dense->sum = order_sum(conv, &view, config);
    dense->groups = conv->groups;
    dense->centres = conv->zero != 0;
    memcpy(dense->kernel, window->kernel, sizeof dense->kernel);
    dense->pixels = conv->batch * fg_product(window->output, FG_SPATIAL);
    dense->filters = conv->filters;
    dense->padded_filters = fg_round_up(conv->filters, fg_isa_lanes(fg_isa_of(task->target)));
    dense->splits = fg_min(config->values[SPLITS], fg_product(dense->sum.chunks, FG_SUM_RANK));
    dense->folds =
        fg_is_float(task->problem->slots[FG_SLOT_X].dtype) &&
        fg_product(dense->sum.chunks, FG_SUM_RANK) > FG_MOST_PARTIAL_SUMS * dense->splits;
    divide_work(task, config, dense);
    dense->block_pixels =
        fg_min(config->values[BLOCK_PIXELS], fg_round_up(dense->pixels, FG_TILE_ROWS));
    dense->block_words = dense->block_pixels * fg_round_up(dense->block_filters, FG_LINE_FLOATS) *
                         (dense->folds ? 3 : 1);
    dense->band_rows =
        config->values[STAGING] == STAGED_IN_BANDS ? band_rows(task, dense->word) : 0;
}

static fg_buffer pack_weights(const fg_task *task, const fg_dense *dense, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    const fg_operand *w = &task->problem->slots[FG_SLOT_W];
    fg_isa isa = fg_isa_of(task->target);
    int64_t taps = dense->centres ? fg_product(dense->kernel, FG_SPATIAL) : 0;
    int64_t words = dense->groups * dense->padded_filters * (dense->sum.depth + taps);
    fg_buffer packed = fg_recipe_buffer(recipe, w->constant ? FG_SPACE_PACKED : FG_SPACE_SCRATCH,
                                        words * FG_WORD_BYTES);
    fg_launch *launch = fg_recipe_launch(recipe, "dense_pack.c", FG_PICK_NAME(isa, fg_dense_pack),
                                         sizeof(fg_dense_packing));
    if (!launch)
        return packed;
    fg_dense_packing *packing = launch->parameters;
    *packing = (fg_dense_packing){.operand = *w,
                                  .word = dense->word,
                                  .group_stride = conv->w_group_stride,
                                  .channels = conv->channels,
                                  .filters = conv->filters,
                                  .padded_filters = dense->padded_filters,
                                  .panel = dense->panel,
                                  .zero = conv->zero,
                                  .groups = conv->groups,
                                  .sum.depth = dense->sum.depth};
    memcpy(packing->kernel, dense->kernel, sizeof packing->kernel);
    memcpy(packing->sum.tap_axis, dense->sum.tap_axis, sizeof dense->sum.tap_axis);
    memcpy(packing->sum.size, dense->sum.size, sizeof dense->sum.size);
    launch->unpacked_bytes = fg_dense_unpacked_bytes(packing);
    launch->unpack = launch->unpacked_bytes ? fg_dense_unpack : NULL;
    fg_launch_point(recipe, launch, &packing->from, fg_slot(FG_SLOT_W));
    fg_launch_point(recipe, launch, &packing->to, packed);
    launch->once = w->constant;
    launch->work = FG_PICK(isa, fg_dense_pack);
    launch->items = (size_t)(conv->groups * fg_divide_up(conv->filters, dense->panel));
    return packed;
}

static void describe_staging(const fg_problem *problem, fg_word word, fg_dense_staging *staging)
{
    enum { ITEM_WORDS = 8192, ITEM_UNIT = 16 };
    const fg_conv *conv = &problem->conv;
    const fg_operand *x = &problem->slots[FG_SLOT_X];
    *staging = (fg_dense_staging){
        .dtype = x->dtype,
        .word = word,
        .size = {conv->groups},
        .strides = {conv->x_group_stride},
        .channels = conv->channels,
        .channel_stride = x->strides[FG_AXIS_C],
        .item_pixels = fg_round_up(fg_divide_up(ITEM_WORDS, conv->channels), ITEM_UNIT)};
    for (int axis = 0; axis < FG_PIXEL_RANK; axis++) {
        staging->size[1 + axis] = axis ? conv->window.input[axis - 1] : conv->batch;
        staging->strides[1 + axis] = x->strides[fg_pixel_axis(axis)];
    }
}

/* Axes of pixels that X has contiguous are joined to the last, so that items are long. */
static void join_axes(fg_dense_staging *staging)
{
    enum { LAST = FG_PIXEL_RANK };
    int64_t *size = staging->size, *strides = staging->strides;
    for (int axis = LAST - 1; axis >= 0; axis--) {
        if (size[LAST] == 1)
            strides[LAST] = strides[axis];
        else if (size[axis] > 1 && strides[axis] != strides[LAST] * size[LAST])
            break;
        size[LAST] *= size[axis];
        size[axis] = 1;
    }
}

static fg_buffer stage_input(const fg_task *task, const fg_dense *dense, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_buffer staged =
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, dense->groups * dense->group_step);
    fg_launch *launch = fg_recipe_launch(recipe, "dense_pack.c", FG_PICK_NAME(isa, fg_dense_stage),
                                         sizeof(fg_dense_staging));
    if (!launch)
        return staged;
    fg_dense_staging *staging = launch->parameters;
    describe_staging(task->problem, dense->word, staging);
    join_axes(staging);
    fg_launch_point(recipe, launch, &staging->from, fg_slot(FG_SLOT_X));
    fg_launch_point(recipe, launch, &staging->to, staged);
    launch->work = FG_PICK(isa, fg_dense_stage);
    launch->items = (size_t)(fg_product(staging->size, FG_PIXEL_RANK) *
                             fg_divide_up(staging->size[FG_PIXEL_RANK], staging->item_pixels));
    return staged;
}

/* An epilogue in registers leaves the whole stack to the sums. */
static bool needs_block_sums(const fg_task *task, const fg_dense *dense)
{
    bool finishes = dense->epilogue.in_registers && dense->splits == 1 && !dense->folds &&
                    fg_can_finish(fg_isa_of(task->target), dense->filters);
    return !finishes && dense->block_words > FG_STACK_SUMS;
}

static fg_launch *append_launch(const fg_task *task, const fg_dense *described, const char *kernel,
                                fg_work *work, fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    size_t bytes =
        sizeof(fg_dense) + (size_t)fg_window_region_list(conv, NULL) * sizeof(fg_window_region);
    fg_launch *launch = fg_recipe_launch(recipe, "dense.c", kernel, bytes);
    if (!launch)
        return NULL;
    fg_dense *dense = launch->parameters;
    *dense = *described;
    dense->region_count = fg_window_region_list(conv, dense->regions);
    fg_epilogue_bind(task, recipe, launch, &dense->epilogue);
    if (needs_block_sums(task, dense)) {
        int64_t room = task->target->units * dense->block_words * FG_WORD_BYTES;
        fg_launch_point(recipe, launch, &dense->block_sums,
                        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, room));
    }
    launch->work = work;
    launch->items = (size_t)fg_product(dense->items, FG_ITEM_RANK);
    return launch;
}

static void append_bands(const fg_task *task, const fg_dense *described, fg_buffer weights,
                         fg_recipe *recipe)
{
    const fg_conv *conv = &task->problem->conv;
    fg_isa isa = fg_isa_of(task->target);
    fg_launch *launch = append_launch(task, described, FG_PICK_NAME(isa, fg_dense_convolve_bands),
                                      FG_PICK(isa, fg_dense_convolve_bands), recipe);
    if (!launch)
        return;
    fg_dense *dense = launch->parameters;
    describe_staging(task->problem, dense->word, &dense->staging);
    dense->rows = fg_row_window_of(&conv->window);
    dense->height = conv->window.output[HEIGHT];
    dense->room_bytes = fg_round_up(dense->groups * dense->group_step, FG_LINE_BYTES);
    fg_launch_point(recipe, launch, &dense->weights, weights);
    fg_launch_point(recipe, launch, &dense->staging.from, fg_slot(FG_SLOT_X));
    fg_launch_point(
        recipe, launch, &dense->staging.to,
        fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, dense->room_bytes * task->target->units));
    launch->items = (size_t)(conv->batch * fg_divide_up(dense->height, dense->band_rows));
}

static void append_whole(const fg_task *task, const fg_config *config, fg_dense described,
                         fg_buffer weights, fg_recipe *recipe)
{
    fg_isa isa = fg_isa_of(task->target);
    fg_buffer x =
        config->values[STAGING] ? stage_input(task, &described, recipe) : fg_slot(FG_SLOT_X);
    fg_launch *launch = append_launch(task, &described, FG_PICK_NAME(isa, fg_dense_convolve),
                                      FG_PICK(isa, fg_dense_convolve), recipe);
    if (!launch)
        return;
    fg_dense *dense = launch->parameters;
    launch->main = true;
    fg_launch_point(recipe, launch, &dense->x, x);
    fg_launch_point(recipe, launch, &dense->weights, weights);
    if (dense->splits == 1)
        return;
    int64_t words = dense->splits * dense->groups * dense->pixels * dense->padded_filters;
    fg_buffer sums = fg_recipe_buffer(recipe, FG_SPACE_SCRATCH, words * FG_WORD_BYTES);
    fg_launch_point(recipe, launch, &dense->partial_sums, sums);
    described.items[FG_ITEM_SPLIT] = 1;
    launch = append_launch(task, &described, FG_PICK_NAME(isa, fg_dense_reduce),
                           FG_PICK(isa, fg_dense_reduce), recipe);
    if (launch)
        fg_launch_point(recipe, launch, &((fg_dense *)launch->parameters)->partial_sums, sums);
}

/* The slices take turns in the same scratch. */
static void build_slices(const fg_task *task, fg_config config, fg_recipe *recipe)
{
    int64_t sizes[FG_PIXEL_RANK], offsets[FG_MAX_SLOTS], start = 0, end = 0;
    fg_dense_slice_sizes(task, (fg_word)config.values[WORD], sizes);
    fg_problem slice;
    fg_task own = *task;
    own.problem = &slice;
    config.values[STAGING] = STAGED_WHOLE;
    fg_buffer weights = {0};
    for (int64_t i = 0; fg_dense_slice(task->problem, sizes, i, &slice, offsets); i++) {
        fg_dense described = {0};
        fg_dense_describe(&own, &config, &described);
        if (i == 0) {
            weights = pack_weights(&own, &described, recipe);
            start = recipe->scratch_bytes;
        }
        const fg_launch *before = recipe->last;
        recipe->scratch_bytes = start;
        append_whole(&own, &config, described, weights, recipe);
        if (recipe->failed)
            return;
        end = fg_max(end, recipe->scratch_bytes);
        for (fg_launch *launch = before->next; launch; launch = launch->next) {
            launch->main &= i == 0;
            for (int j = 0; j < launch->pointer_count; j++) {
                fg_buffer *buffer = &launch->pointers[j].buffer;
                buffer->offset += buffer->space == FG_SPACE_SLOT ? offsets[buffer->slot] : 0;
            }
        }
    }
    recipe->scratch_bytes = end;
}

void fg_dense_build(const fg_task *task, const fg_config *config, fg_recipe *recipe)
{
    if (config->values[STAGING] == STAGED_IN_SLICES) {
        build_slices(task, *config, recipe);
        return;
    }
    fg_dense described = {0};
    fg_dense_describe(task, config, &described);
    fg_buffer weights = pack_weights(task, &described, recipe);
    if (described.band_rows)
        append_bands(task, &described, weights, recipe);
    else
        append_whole(task, config, described, weights, recipe);
}
