#include "engine/verify/compare.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "base/random.h"
#include "engine/verify/intermediates.h"

enum {
    SAMPLE_TERMS = 1 << 22, /* the reference's work for one sampled step, in terms of its sums */
    ELEMENT_TERMS = 64,     /* what an element costs it in any case */
    FEWEST_POINTS = 96,
    MOST_POINTS = 4096,
    LINE_ELEMENTS = 1 << 16,
    DEAR_LINES = 40, /* the fewest, where each takes many terms */
    CORNERS = 34,
    FEWEST_PIXELS = 8, /* of a chain, in each round */
    SITE_POINTS = 48
};

/* One worker's findings for one result. */
typedef struct tally {
    uint64_t elements, wrong;
    double squared_error, squared_value;
    double worst, got;
    fg_expected expected;
    int64_t at[FG_MAX_RANK];
} tally;

/* The space is walked in lines along `axis`; a lone point is a line of length 1. */
typedef struct comparer {
    fg_reference *reference;
    const fg_result *results;
    int result_count;
    tally *tallies;
    int rank, axis;
    int64_t starts[FG_MAX_RANK]; /* the shape of the lines' first elements */
    int64_t length;
    unsigned summed; /* the axes along which lines share the reference's sums */
    bool reverse;
    const fg_sample *sample; /* NULL if every line is compared */
    size_t corners;          /* how many of the sampled lines lie in corners */
} comparer;

/* The error as a share of the bound on that side: above 1 is wrong. */
static double judge(fg_dtype dtype, const void *data, int64_t offset, double got,
                    const fg_expected *expected)
{
    if (!fg_is_float(dtype) && expected->low == expected->high)
        return fg_element_read_integer(dtype, data, offset) == expected->integer ? 0 : INFINITY;
    if (isnan(got))
        return expected->maybe_nan ? 0 : INFINITY;
    double limit = got > expected->value ? expected->high : expected->low;
    double share = fabs(got - expected->value) / fabs(limit - expected->value);
    if (got >= expected->low && got <= expected->high)
        return share <= 1 ? share : 0;
    return share > 1 ? share : INFINITY;
}

static void compare_element(const comparer *self, size_t worker, int index, const int64_t *at)
{
    const fg_tensor *tensor = &self->results[index].tensor;
    fg_expected expected = fg_reference_at(self->reference, worker, self->results[index].value, at);
    int64_t offset = fg_offset(tensor->strides, at, tensor->rank);
    double got = fg_element_read(tensor->dtype, tensor->data, offset);
    double share = judge(tensor->dtype, tensor->data, offset, got, &expected);
    tally *found = &self->tallies[worker * self->result_count + index];
    found->elements++;
    found->wrong += share > 1;
    if (isfinite(got) && isfinite(expected.value)) {
        found->squared_error += (got - expected.value) * (got - expected.value);
        found->squared_value += expected.value * expected.value;
    }
    if (share > found->worst) {
        found->worst = share;
        found->got = got;
        found->expected = expected;
        memcpy(found->at, at, sizeof found->at);
    }
}

/* Line 0 is the last and line 1 the first; more corners follow, and then a mixture. */
static int64_t sample_coordinate(size_t line, size_t corners, int64_t size, uint64_t *seed)
{
    uint64_t bits = fg_random(seed);
    int64_t anywhere = fg_random_below(seed, size), side = (int64_t)(bits >> 8 & 1);
    if (line < corners)
        return (line < 2 ? !line : side) * (size - 1);
    if (bits % 4 == 0) {
        int64_t depth = fg_min(anywhere % 3, size - 1);
        return side ? size - 1 - depth : depth;
    }
    int64_t tile = INT64_C(2) << (bits >> 16) % 8;
    return bits % 4 == 1 ? fg_max(anywhere / tile * tile - side, 0) : anywhere;
}

/* The sites take turns, and the first looks at each fall on the site itself. */
static int64_t site_coordinate(const fg_sites *sites, size_t line, int axis, int64_t size,
                               uint64_t *seed)
{
    int64_t middle = sites->at[line % FG_OUTLIER_SITES][axis];
    int64_t reach = line < 4 * FG_OUTLIER_SITES ? 0 : sites->reach[axis];
    if (middle < 0)
        return fg_random_below(seed, size);
    return fg_max(fg_min(middle - reach + fg_random_below(seed, 2 * reach + 1), size - 1), 0);
}

static void locate_line(const comparer *self, size_t line, int64_t *at)
{
    const fg_sample *sample = self->sample;
    if (!sample) {
        for (unsigned outer = 0; outer < 2; outer++)
            for (int axis = self->rank - 1; axis >= 0; axis--)
                if ((self->summed >> axis & 1) != outer) {
                    at[axis] = (int64_t)line % self->starts[axis];
                    line /= (size_t)self->starts[axis];
                }
        return;
    }
    uint64_t seed = (line + ((uint64_t)sample->round << 32)) * 0x2545f4914f6cdd1du;
    for (int axis = 0; axis < self->rank; axis++)
        at[axis] = sample->sites
                       ? site_coordinate(sample->sites, line, axis, self->starts[axis], &seed)
                       : sample_coordinate(line, self->corners, self->starts[axis], &seed);
}

static void compare_line(const void *argument, size_t line, size_t worker)
{
    const comparer *self = argument;
    int64_t at[FG_MAX_RANK] = {0};
    locate_line(self, line, at);
    int64_t first = at[self->axis];
    for (int64_t i = 0; i < self->length; i++) {
        at[self->axis] = first + (self->reverse ? self->length - 1 - i : i);
        for (int index = 0; index < self->result_count; index++)
            compare_element(self, worker, index, at);
    }
}

/* The result's axis along which each element depends on a whole line, or -1. */
static int line_axis(const fg_node *anchor, const fg_node *state_sum)
{
    if (anchor && anchor->family == FG_FAMILY_SCAN)
        return state_sum ? state_sum->uses->axis[anchor->settings.line.axis]
                         : anchor->settings.line.axis;
    for (int axis = FG_MAX_RANK - 1; anchor && anchor->in_count && axis >= 0; axis--)
        if (anchor->uses[0].summed >> axis & 1 && anchor->uses[0].axis[axis] >= 0)
            return anchor->uses[0].axis[axis];
    return -1;
}

/* Sets out the lines and gives how many to compare. */
static int64_t choose_lines(comparer *self, const fg_graph *graph, fg_region region)
{
    const fg_node *anchor = fg_region_anchor(graph, region);
    const fg_tensor *result = &self->results[0].tensor;
    int axis = line_axis(anchor, fg_region_state_sum(graph, region));
    bool along_axis = axis >= 0;
    int64_t count = fg_tensor_count(result);
    int64_t wanted =
        fg_min(fg_max(SAMPLE_TERMS / fg_max(anchor ? (int64_t)anchor->terms : 1, 1), FEWEST_POINTS),
               MOST_POINTS);
    self->rank = result->rank;
    self->axis = along_axis ? axis : (int)fg_max(result->rank - 1, 0);
    self->reverse = along_axis && anchor->family == FG_FAMILY_SCAN && anchor->settings.line.reverse;
    self->length = 1;
    memcpy(self->starts, result->shape, sizeof self->starts);
    self->corners = CORNERS;
    if (!count)
        return 0;
    if (along_axis && anchor->family == FG_FAMILY_LINES) {
        along_axis = result->rank == fg_node_operand(graph, anchor, 0)->rank;
        self->axis = along_axis ? self->axis : result->rank - 1;
        self->summed = along_axis ? anchor->uses->summed : 0;
    }
    if (fg_is_intermediate(graph, region, FG_ANY_VALUE)) {
        along_axis = true;
        self->axis = 1;
        double share = self->sample ? 2.0 * SAMPLE_TERMS / self->sample->rounds : 0;
        wanted =
            (int64_t)fmin(fmax(share / fg_pixel_terms(graph, region), FEWEST_PIXELS), MOST_POINTS);
        self->corners = (size_t)fg_min(CORNERS, 2 + wanted / 4);
    } else if (self->sample && self->sample->sites) {
        wanted = fg_min(wanted, FG_OUTLIER_SITES * SITE_POINTS);
    } else if (along_axis) {
        wanted = fg_min(fg_max(LINE_ELEMENTS / result->shape[self->axis], 3), MOST_POINTS);
        wanted =
            fg_min(wanted, fg_max(SAMPLE_TERMS / fg_max((int64_t)anchor->terms, 1), DEAR_LINES));
        self->corners = (size_t)fg_min(CORNERS, 2 + wanted / 4);
    }
    if (self->sample && self->sample->terms) {
        int64_t each = fg_max(anchor ? (int64_t)anchor->terms : 1, ELEMENT_TERMS);
        int64_t line = along_axis ? result->shape[self->axis] : 1;
        wanted = fg_max(wanted, self->sample->terms / fg_max(each, line * ELEMENT_TERMS));
    }
    if (result->rank && (along_axis || !self->sample || count <= wanted)) {
        self->length = result->shape[self->axis];
        self->starts[self->axis] = 1;
    }
    if (count / self->length <= wanted)
        self->sample = NULL;
    return self->sample ? wanted : count / self->length;
}

static fg_status sum_up(const comparer *self, int workers, int index, fg_result *result)
{
    tally total = {0}, worst = {0};
    for (int worker = 0; worker < workers; worker++) {
        const tally *found = &self->tallies[worker * self->result_count + index];
        total.elements += found->elements;
        total.wrong += found->wrong;
        total.squared_error += found->squared_error;
        total.squared_value += found->squared_value;
        if (found->worst > worst.worst)
            worst = *found;
    }
    result->comparison = (fg_comparison){
        .name = result->tensor.name,
        .elements = total.elements,
        .wrong = total.wrong,
        .relative_l2 =
            total.squared_value > 0 ? sqrt(total.squared_error / total.squared_value) : 0,
        .worst = worst.worst};
    if (!total.wrong)
        return FG_OK;
    return fg_fail(
        FG_ERROR_VERIFY,
        "%llu of %llu elements checked are wrong: '%s'%s is %.9g, not %.9g (from %.9g to %.9g)",
        (unsigned long long)total.wrong, (unsigned long long)total.elements, result->tensor.name,
        fg_show_sizes(worst.at, self->rank).text, worst.got, worst.expected.value,
        worst.expected.low, worst.expected.high);
}

static fg_status make_reference(comparer *self, const fg_oracle *oracle, fg_region region,
                                int64_t lines, fg_arena *arena)
{
    int64_t(*starts)[FG_MAX_RANK] = NULL;
    if (self->sample && fg_is_intermediate(oracle->graph, region, FG_ANY_VALUE) &&
        !(starts = fg_arena_allocate(arena, (size_t)lines, sizeof *starts)))
        return fg_out_of_memory();
    for (int64_t line = 0; starts && line < lines; line++)
        locate_line(self, (size_t)line, starts[line]);
    fg_pixels wanted = {(const int64_t(*)[FG_MAX_RANK])starts, lines};
    return fg_oracle_reference(oracle, region, wanted, arena, &self->reference);
}

static fg_status compare_results(const fg_oracle *oracle, fg_region region, const fg_sample *sample,
                                 fg_result *results, int count)
{
    const fg_graph *graph = oracle->graph;
    int workers = graph->host->options.threads;
    fg_arena arena = {graph->host};
    comparer self = {.results = results,
                     .result_count = count,
                     .tallies = FG_NEW(&arena, tally, workers * count),
                     .sample = sample};
    int64_t lines = choose_lines(&self, graph, region);
    fg_status status =
        self.tallies ? make_reference(&self, oracle, region, lines, &arena) : fg_out_of_memory();
    if (status == FG_OK) {
        fg_parallel(graph->host, (size_t)lines, compare_line, &self);
        for (int index = count - 1; index >= 0; index--)
            if (sum_up(&self, workers, index, &results[index]) != FG_OK)
                status = FG_ERROR_VERIFY;
    }
    fg_oracle_forget(oracle, region);
    fg_arena_release(&arena);
    return status;
}

/* A reduction or a norm may store tensors of two shapes. */
static fg_status compare_shapes(const fg_oracle *oracle, fg_region region, const fg_sample *sample,
                                fg_result *results, int count)
{
    int alike = 1;
    while (alike < count &&
           fg_tensor_has_shape(&results[alike].tensor, results->tensor.shape, results->tensor.rank))
        alike++;
    fg_status later = alike < count
                          ? compare_shapes(oracle, region, sample, results + alike, count - alike)
                          : FG_OK;
    FG_TRY(compare_results(oracle, region, sample, results, alike));
    return later;
}

/* The links after a result that a chain keeps are judged on that result as it was stored. */
static fg_status compare_links(const fg_oracle *oracle, fg_region region, const fg_sample *sample,
                               fg_result *results, int count)
{
    int value = results->value;
    if (!fg_is_intermediate(oracle->graph, region, value))
        return compare_shapes(oracle, region, sample, results, count);
    int before = 1 + fg_region_position(region, oracle->graph->values[value].producer);
    fg_region first = {region.nodes, before}, rest = {region.nodes + before, region.count - before};
    oracle->known[value] = results->tensor;
    fg_status later = compare_links(oracle, rest, sample, results + 1, count - 1);
    oracle->known[value].data = NULL;
    FG_TRY(compare_results(oracle, first, sample, results, 1));
    return later;
}

static bool has_branch(const fg_chain *chain)
{
    for (int link = 1; chain && !fg_chain_normalizes(chain) && link < chain->count; link++)
        if (chain->fed[link] != FG_SLOT_X)
            return true;
    return false;
}

/* One bound for both ways of treating a branch would leave half of the later roundings open. */
fg_status fg_compare(const fg_graph *graph, const fg_step *step, fg_tensor *known, fg_math math,
                     const fg_sample *sample, fg_result *results, int count)
{
    fg_oracle oracle = {graph, step, known, math, true};
    fg_status status = compare_links(&oracle, step->region, sample, results, count);
    if (status != FG_ERROR_VERIFY || !has_branch(step->parts.chain))
        return status;
    oracle.rounds_branches = false;
    return compare_links(&oracle, step->region, sample, results, count);
}
