/* Turns every convolution, both gradients and products with weights into the forward problem of
 * fg_conv. Sizes are divided by the group count here and nowhere else. */
#include "fusion/lower_conv.h"

#include <string.h>

#include "base/integer.h"
#include "fusion/lower_family.h"

fg_family_lowering fg_lower_conv;

enum { RESERVED = 2, WIDTH = FG_SPATIAL - 1 };

/* The forward form, before its frames are applied to the tensors. */
typedef struct forward_form {
    fg_conv conv;
    fg_placed x, w;
    fg_frame result_frame, x_frame, w_frame;
} forward_form;

static void start_part(const fg_body *body, const forward_form *form, fg_draft_part *part)
{
    fg_part_start(part, FG_ANCHOR_CONV, FG_CONV_RANK, body, RESERVED, &form->result_frame);
    fg_part_bind(part, FG_SLOT_X, &form->x, &form->x_frame);
    fg_part_bind(part, FG_SLOT_W, &form->w, &form->w_frame);
    /* Field by field, so that the problem's padding stays zero. */
    fg_conv *conv = &part->problem.conv;
    conv->direction = form->conv.direction;
    conv->batch = form->conv.batch;
    conv->groups = form->conv.groups;
    conv->channels = form->conv.channels;
    conv->filters = form->conv.filters;
    conv->x_group_stride = form->conv.x_group_stride;
    conv->w_group_stride = form->conv.w_group_stride;
    conv->window = form->conv.window;
    conv->zero = form->conv.zero;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        conv->window.pad_end[axis] = 0;
        if (conv->window.kernel[axis] == 1)
            conv->window.dilation[axis] = 1;
    }
}

static fg_status add_part(fg_lowering *lowering, const fg_body *body, const forward_form *form,
                          fg_parts *parts)
{
    fg_draft_part part;
    start_part(body, form, &part);
    return fg_part_finish(lowering, &part, parts);
}

static void exchange_first_axes(fg_frame *frame)
{
    frame->axis[0] = FG_AXIS_C;
    frame->axis[1] = FG_AXIS_N;
}

/* A frame over one group of a tensor whose `axis` holds all the groups; gives the group stride. */
static int64_t frame_group(const fg_tensor *tensor, int axis, int64_t groups, fg_frame *frame)
{
    *frame = fg_frame_conv(tensor->rank, tensor->shape);
    frame->count[axis] /= groups;
    return frame->count[axis] * tensor->strides[axis];
}

static void start_form(const fg_node *node, const fg_body *body, forward_form *form)
{
    fg_conv *conv = &form->conv;
    *conv = (fg_conv){.direction = node->settings.conv.direction,
                      .groups = node->settings.conv.groups,
                      .window = node->settings.window,
                      .zero = node->settings.conv.zero};
    bool for_weights = conv->direction == FG_BACKWARD_WEIGHTS;
    form->result_frame = fg_frame_conv(body->rank, body->shape);
    conv->x_group_stride = frame_group(&form->x.tensor, 1, conv->groups, &form->x_frame);
    conv->w_group_stride = frame_group(&form->w.tensor, for_weights, conv->groups, &form->w_frame);
    if (conv->direction != FG_FORWARD)
        exchange_first_axes(&form->w_frame);
    if (for_weights) {
        exchange_first_axes(&form->x_frame);
        exchange_first_axes(&form->result_frame);
        const fg_window *forward = &node->settings.window;
        for (int axis = 0; axis < FG_SPATIAL; axis++) {
            conv->window.output[axis] = forward->kernel[axis];
            conv->window.kernel[axis] = forward->output[axis];
            conv->window.stride[axis] = forward->dilation[axis];
            conv->window.dilation[axis] = forward->stride[axis];
        }
    }
    conv->batch = form->x_frame.count[for_weights];
    conv->channels = form->x_frame.count[!for_weights];
    conv->filters = form->w_frame.count[conv->direction != FG_FORWARD];
}

static int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : a; }

/* In backward-data, tap t reaches only positions congruent to t * dilation - pad modulo the stride.
 * So taps this far apart reach the same ones. */
static int64_t tap_period(const fg_window *forward, int axis)
{
    return forward->stride[axis] / common_divisor(forward->stride[axis], forward->dilation[axis]);
}

static int64_t first_position(const fg_window *forward, int axis, int64_t tap)
{
    int64_t stride = forward->stride[axis];
    return ((tap * forward->dilation[axis] - forward->pad[axis]) % stride + stride) % stride;
}

/* Narrows one axis of the form to the phase that begins with `tap`: a dense convolution of dy with
 * every period-th tap, last first. Gives false if the phase has no positions. */
static bool narrow_to_phase(const fg_window *forward, int axis, int64_t tap, forward_form *form)
{
    int64_t stride = forward->stride[axis], dilation = forward->dilation[axis];
    int64_t period = tap_period(forward, axis), first = first_position(forward, axis, tap);
    int64_t taps = fg_divide_up(forward->kernel[axis] - tap, period);
    int64_t last_tap = tap + (taps - 1) * period;
    fg_window *window = &form->conv.window;
    window->input[axis] = forward->output[axis];
    window->output[axis] = fg_divide_up(forward->input[axis] - first, stride);
    window->kernel[axis] = taps;
    window->stride[axis] = 1;
    window->dilation[axis] = dilation * period / stride;
    window->pad[axis] = (last_tap * dilation - forward->pad[axis] - first) / stride;

    int logical = form->result_frame.rank - FG_SPATIAL + axis;
    if (logical >= FG_AXIS_D) {
        form->result_frame.start[logical] = first;
        form->result_frame.step[logical] = stride;
        form->result_frame.count[logical] = window->output[axis];
        form->w_frame.start[logical] = last_tap;
        form->w_frame.step[logical] = -period;
        form->w_frame.count[logical] = taps;
    }
    return first < forward->input[axis];
}

/* How many phases along the width, from that of `tap` on, read the same windows and write
 * neighbouring positions. Those of a single filter are joined if there are many, as in an inverse
 * short-time Fourier transform. */
static int64_t count_alike_phases(const fg_window *forward, int64_t tap, const forward_form *form)
{
    enum { LEAST_STRIDE = 8 };
    const fg_window *window = &form->conv.window;
    if (form->conv.groups * form->conv.filters > 1 || forward->stride[WIDTH] < LEAST_STRIDE ||
        forward->dilation[WIDTH] > 1 || window->output[WIDTH] < 2)
        return 1;
    int64_t count = 1;
    for (; tap + count < fg_min(forward->kernel[WIDTH], forward->stride[WIDTH]); count++) {
        forward_form next = *form;
        if (!narrow_to_phase(forward, WIDTH, tap + count, &next) ||
            !first_position(forward, WIDTH, tap + count) ||
            memcmp(&next.conv.window, window, sizeof *window) != 0)
            break;
    }
    return count;
}

/* Adds `count` such phases as the filters of one part. */
static fg_status add_phases(fg_lowering *lowering, const fg_body *body, const forward_form *form,
                            int64_t stride, int64_t count, fg_parts *parts)
{
    fg_draft_part part;
    start_part(body, form, &part);
    fg_problem *problem = &part.problem;
    if (count > 1) {
        problem->shape[FG_AXIS_C] = problem->conv.filters = count;
        problem->slots[FG_SLOT_W].strides[FG_AXIS_N] =
            form->w.tensor.strides[form->w.tensor.rank - 1];
        for (fg_operand *slot = problem->slots + RESERVED;
             slot < problem->slots + problem->slot_count; slot++)
            slot->strides[FG_AXIS_C] = slot->strides[FG_AXIS_W] / stride;
    }
    return fg_part_finish(lowering, &part, parts);
}

static fg_status lower_phases(fg_lowering *lowering, fg_region region, const fg_body *body,
                              forward_form *form, fg_parts *parts)
{
    const fg_window forward = form->conv.window;
    int64_t phases[FG_SPATIAL], tap[FG_SPATIAL] = {0};
    bool covered = true;
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        phases[axis] = fg_min(forward.kernel[axis], tap_period(&forward, axis));
        covered &= phases[axis] == forward.stride[axis];
    }
    /* Positions that no tap reaches get the epilogue of an empty sum. */
    if (!covered)
        FG_TRY(fg_lower_map(lowering, region, parts));
    do {
        bool has_positions = true;
        for (int axis = 0; axis < FG_SPATIAL; axis++)
            has_positions &= narrow_to_phase(&forward, axis, tap[axis], form);
        if (!has_positions)
            continue;
        int64_t alike = count_alike_phases(&forward, tap[WIDTH], form);
        FG_TRY(add_phases(lowering, body, form, forward.stride[WIDTH], alike, parts));
        tap[WIDTH] += alike - 1;
    } while (fg_advance(tap, phases, FG_SPATIAL));
    return FG_OK;
}

static bool sums_nothing(const forward_form *form)
{
    return !fg_tensor_count(&form->x.tensor) || !fg_tensor_count(&form->w.tensor);
}

fg_status fg_lower_conv(fg_lowering *lowering, fg_region region, const fg_node *node,
                        fg_parts *parts)
{
    bool for_weights = node->settings.conv.direction == FG_BACKWARD_WEIGHTS;
    forward_form form = {.x = lowering->layouts->values[node->in[for_weights]],
                         .w = lowering->layouts->values[node->in[!for_weights]]};
    if (sums_nothing(&form))
        return fg_lower_map(lowering, region, parts);
    if (form.x.tensor.dtype == FG_F32 && form.w.tensor.dtype != FG_F32)
        FG_TRY(fg_lower_stage(lowering, region, &form.w, FG_F32, parts));
    fg_body body;
    FG_TRY(fg_lower_body(lowering, region, RESERVED, false, &body));
    start_form(node, &body, &form);
    return node->settings.conv.direction == FG_BACKWARD_DATA
               ? lower_phases(lowering, region, &body, &form, parts)
               : add_part(lowering, &body, &form, parts);
}

/* The longest four of the axes that rows run over become N, D, H and W. Each index of the others,
 * which `outer` receives, is a part of its own. */
static fg_frame frame_rows(const fg_tensor *tensor, int channels, int64_t *outer)
{
    fg_frame frame = fg_frame_whole(tensor->rank, tensor->shape);
    int kept = (int)fg_min(tensor->rank - 1, 1 + FG_SPATIAL), given = 0;
    for (int axis = 0; axis < tensor->rank; axis++) {
        outer[axis] = 1;
        frame.axis[axis] = FG_AXIS_C;
        if (axis == channels)
            continue;
        int longer = 0;
        for (int other = 0; other < tensor->rank; other++)
            longer += other != channels &&
                      (tensor->shape[other] > tensor->shape[axis] ||
                       (tensor->shape[other] == tensor->shape[axis] && other < axis));
        outer[axis] = longer < kept ? 1 : tensor->shape[axis];
        frame.count[axis] /= outer[axis];
        frame.axis[axis] = longer >= kept ? -1 : given ? FG_CONV_RANK - kept + given : FG_AXIS_N;
        given += longer < kept;
    }
    return frame;
}

/* Joins the rows as far as every tensor allows. Evenly spaced rows of adjacent channels become the
 * batch, at every size of which a solver's configuration holds; any others stay pixels. */
static void join_rows(fg_problem *problem)
{
    const unsigned slots = ~(1u << FG_SLOT_W);
    fg_conv *conv = &problem->conv;
    if (fg_problem_merge_axes(problem, slots, FG_AXIS_H, FG_AXIS_W) &&
        fg_problem_merge_axes(problem, slots, FG_AXIS_D, FG_AXIS_W) &&
        fg_problem_merge_axes(problem, slots, FG_AXIS_N, FG_AXIS_W) &&
        problem->slots[FG_SLOT_X].strides[FG_AXIS_C] <= 1 &&
        problem->slots[fg_problem_result(problem)].strides[FG_AXIS_C] <= 1)
        fg_problem_merge_axes(problem, slots, FG_AXIS_W, FG_AXIS_N);
    conv->batch = problem->shape[FG_AXIS_N];
    for (int axis = 0; axis < FG_SPATIAL; axis++) {
        conv->window.input[axis] = conv->window.output[axis] = problem->shape[FG_AXIS_D + axis];
        conv->window.kernel[axis] = conv->window.stride[axis] = conv->window.dilation[axis] = 1;
    }
}

fg_status fg_lower_pointwise(fg_lowering *lowering, const fg_body *body, const fg_placed *x,
                             const fg_placed *w, int channels, fg_parts *parts)
{
    int64_t outer[FG_MAX_RANK] = {0}, depth = x->tensor.shape[channels];
    forward_form form = {.conv = {.groups = 1,
                                  .channels = depth,
                                  .filters = body->shape[channels],
                                  .x_group_stride = depth * x->tensor.strides[channels]},
                         *x,
                         *w};
    form.x_frame = form.result_frame = frame_rows(&x->tensor, channels, outer);
    form.result_frame.count[channels] = form.conv.filters;
    form.conv.w_group_stride = frame_group(&w->tensor, 0, 1, &form.w_frame);
    do {
        for (int axis = 0; axis < body->rank; axis++)
            form.result_frame.start[axis] = form.x_frame.start[axis];
        fg_draft_part part;
        start_part(body, &form, &part);
        join_rows(&part.problem);
        FG_TRY(fg_part_finish(lowering, &part, parts));
    } while (fg_advance(form.x_frame.start, outer, body->rank));
    return FG_OK;
}
