#include "engine/verify/intermediates.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "fusion/link.h"
#include "ops/window.h"

/* What evaluating an element costs besides its sum, in terms. */
enum { ELEMENT_TERMS = 128 };

/* One intermediate as it is filled in. */
typedef struct filler {
    fg_reference *reference;
    int value;
    fg_tensor tensor;
    void *data;
    float *uncertainty;
    fg_pixels pixels;
} filler;

/* The value that the region's node `position` takes from an earlier link as its X, or -1. */
static int intermediate_of(const fg_graph *graph, fg_region region, int position)
{
    const fg_node *node = &graph->nodes[region.nodes[position]];
    bool is_link =
        node->in_count && (node->uses[0].windowed || fg_is_measured(graph, region, node->in[0]));
    return is_link && fg_region_makes(graph, region, node->in[0]) ? node->in[0] : -1;
}

/* The position of the last node that reads an intermediate, or -1. */
static int last_reader(const fg_graph *graph, fg_region region)
{
    int position = region.count - 1;
    while (position >= 0 && intermediate_of(graph, region, position) < 0)
        position--;
    return position;
}

bool fg_is_intermediate(const fg_graph *graph, fg_region region, int value)
{
    for (int position = 0; position < region.count; position++) {
        int read = intermediate_of(graph, region, position);
        if (read >= 0 && (read == value || value == FG_ANY_VALUE))
            return true;
    }
    return false;
}

static void pixel_shape(const fg_tensor *tensor, int64_t *shape)
{
    memcpy(shape, tensor->shape, sizeof tensor->shape);
    shape[1] = 1;
}

/* The pixels of x that the windows at the `wanted` pixels of the node's result cover. */
static fg_status cover(const fg_node *node, const fg_tensor *x, fg_pixels wanted, fg_arena *arena,
                       fg_pixels *covered)
{
    int64_t shape[FG_MAX_RANK], (*list)[FG_MAX_RANK] = NULL;
    pixel_shape(x, shape);
    *covered = (fg_pixels){NULL, wanted.at ? 0 : fg_product(shape, x->rank)};
    const fg_window *window = &node->settings.window;
    fg_table seen = {0};
    for (int64_t i = 0; wanted.at && i < wanted.count; i++) {
        int64_t place[FG_SPATIAL] = {0}, tap[FG_SPATIAL] = {0};
        fg_window_take(place, wanted.at[i], x->rank);
        do {
            int64_t from[FG_SPATIAL], at[FG_MAX_RANK] = {wanted.at[i][0]};
            /* A tap in the padding stands for the nearest pixel, so the list is never empty. */
            for (int axis = 0; axis < FG_SPATIAL; axis++)
                from[axis] = fg_min(fg_max(place[axis] * window->stride[axis] - window->pad[axis] +
                                               tap[axis] * window->dilation[axis],
                                           0),
                                    window->input[axis] - 1);
            fg_window_give(from, at, x->rank);
            fg_hash key = fg_hash_bytes((fg_hash){0}, at, sizeof at);
            if (fg_table_find(&seen, key) >= 0)
                continue;
            void *added = FG_APPEND(arena, list, covered->count);
            if (!added || !fg_table_set(&seen, arena, key, 0))
                return fg_out_of_memory();
            memcpy(added, at, sizeof at);
        } while (fg_advance(tap, window->kernel, FG_SPATIAL));
    }
    covered->at = (const int64_t(*)[FG_MAX_RANK])list;
    return FG_OK;
}

/* How far from `held`, which is the reference's value rounded, a correct kernel's may lie. */
static float uncertainty_of(fg_expected expected, fg_dtype dtype, double held)
{
    if (expected.low > expected.high)
        return 0;
    double low = fg_round_to(dtype, expected.low), high = fg_round_to(dtype, expected.high);
    if (expected.maybe_nan || !isfinite(held))
        return !expected.maybe_nan && low == high ? 0 : INFINITY;
    double reach = fmax(high - held, held - low);
    /* Some matrix units read a subnormal f16 as zero. */
    if (dtype == FG_F16 && fabs(held) - reach < 0x1p-14)
        reach = fmax(reach, fabs(held));
    return (float)(reach * 1.000001);
}

static void fill_pixel(const void *argument, size_t pixel, size_t worker)
{
    const filler *self = argument;
    const fg_tensor *tensor = &self->tensor;
    int64_t shape[FG_MAX_RANK], at[FG_MAX_RANK];
    pixel_shape(tensor, shape);
    if (self->pixels.at)
        memcpy(at, self->pixels.at[pixel], sizeof at);
    else
        fg_unflatten((int64_t)pixel, shape, tensor->rank, at);
    for (at[1] = 0; at[1] < tensor->shape[1]; at[1]++) {
        fg_expected expected = fg_reference_at(self->reference, worker, self->value, at);
        int64_t offset = fg_offset(tensor->strides, at, tensor->rank);
        fg_element_write(tensor->dtype, self->data, offset, expected.value);
        self->uncertainty[offset] = uncertainty_of(
            expected, tensor->dtype, fg_element_read(tensor->dtype, self->data, offset));
    }
}

/* Whether the node ends a link whose result the next link loads in its epilogue. */
static bool ends_branch(const fg_step *step, int node)
{
    const int *end = step->region.nodes;
    for (int link = 0; link + 1 < step->parts.chain->count; link++) {
        end += step->link_nodes[link];
        if (end[-1] == node)
            return step->parts.chain->fed[link + 1] != FG_SLOT_X;
    }
    return false;
}

/* A chain is held to what kernels/chain.h says: direct sums, and no rounding inside a link. */
static fg_status create_reference(const fg_oracle *oracle, fg_region region, fg_arena *arena,
                                  fg_reference **reference)
{
    bool chain = oracle->step->parts.chain && !fg_chain_normalizes(oracle->step->parts.chain);
    FG_TRY(fg_reference_create(oracle->graph, region.nodes, region.count, oracle->known,
                               chain ? FG_MATH_EXACT : oracle->math,
                               oracle->graph->host->options.threads, arena, reference));
    for (int i = 0; chain && i < region.count; i++)
        fg_reference_set_rounding(*reference, i,
                                  oracle->rounds_branches &&
                                          ends_branch(oracle->step, region.nodes[i])
                                      ? FG_ALWAYS_ROUNDED
                                      : FG_NEVER_ROUNDED);
    return FG_OK;
}

fg_status fg_oracle_reference(const fg_oracle *oracle, fg_region region, fg_pixels wanted,
                              fg_arena *arena, fg_reference **reference)
{
    const fg_graph *graph = oracle->graph;
    int reader = last_reader(graph, region);
    if (reader < 0)
        return create_reference(oracle, region, arena, reference);
    /* An intermediate is made by the last node of its link. */
    filler self = {.value = intermediate_of(graph, region, reader)};
    int before = 1 + fg_region_position(region, graph->values[self.value].producer);
    self.tensor = graph->values[self.value].tensor;
    fg_tensor_set_layout(&self.tensor, FG_CHANNELS_LAST);
    self.tensor.data = self.data = fg_arena_allocate(arena, fg_tensor_bytes(&self.tensor), 1);
    self.uncertainty = FG_NEW(arena, float, fg_tensor_count(&self.tensor));
    if (!self.data || !self.uncertainty)
        return fg_out_of_memory();
    FG_TRY(cover(&graph->nodes[region.nodes[reader]], &self.tensor, wanted, arena, &self.pixels));
    FG_TRY(fg_oracle_reference(oracle, (fg_region){region.nodes, before}, self.pixels, arena,
                               &self.reference));
    fg_parallel(graph->host, (size_t)self.pixels.count, fill_pixel, &self);
    oracle->known[self.value] = self.tensor;
    FG_TRY(create_reference(oracle, (fg_region){region.nodes + before, region.count - before},
                            arena, reference));
    fg_reference_loosen(*reference, self.value, self.uncertainty);
    return FG_OK;
}

void fg_oracle_forget(const fg_oracle *oracle, fg_region region)
{
    for (int position = 0; position < region.count; position++) {
        int value = intermediate_of(oracle->graph, region, position);
        if (value >= 0)
            oracle->known[value].data = NULL;
    }
}

double fg_pixel_terms(const fg_graph *graph, fg_region region)
{
    double terms = 0, pixels = 1;
    for (int position = region.count - 1; position >= 0; position--) {
        const fg_node *node = &graph->nodes[region.nodes[position]];
        if (fg_is_elementwise(node))
            continue;
        double taps = (double)fg_product(node->settings.window.kernel, FG_SPATIAL);
        terms += pixels * (double)graph->values[node->out[0]].tensor.shape[1] *
                 (node->terms + ELEMENT_TERMS);
        if (intermediate_of(graph, region, position) >= 0)
            pixels *= taps;
    }
    return terms;
}
