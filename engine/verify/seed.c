#include "engine/verify/seed.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "base/random.h"
#include "ops/elementwise.h"
#include "ops/random.h"
#include "ops/rows.h"
#include "ops/window.h"

enum { LONG_SUM = 64, SPARSE_READERS = 3 /* results that take each channel */ };

static int count_anchors(const fg_graph *graph)
{
    int count = 0;
    for (int i = 0; i < graph->node_count; i++)
        count += !fg_is_elementwise(&graph->nodes[i]);
    return count;
}

/* The first node that has the value as its filter, or NULL. */
static const fg_node *filtered_by(const fg_graph *graph, int index)
{
    const fg_value *value = &graph->values[index];
    for (int i = 0; i < value->reader_count; i++) {
        const fg_node *reader = &graph->nodes[value->readers[i]];
        int filter = fg_node_role(reader, FG_ROLE_FILTER);
        if (filter >= 0 && reader->in[filter] == index)
            return reader;
    }
    return NULL;
}

/* The node that sums products and whose result, scaled and shifted, is rounded to bytes; or NULL.
 */
static const fg_node *quantized_sum(const fg_graph *graph, int value)
{
    const fg_node *node = NULL;
    for (int later = value; !fg_is_byte(graph->values[later].tensor.dtype); later = node->out[0]) {
        if (!graph->values[later].reader_count)
            return NULL;
        node = &graph->nodes[graph->values[later].readers[0]];
        if (!fg_is_elementwise(node))
            return NULL;
    }
    if (!node)
        return NULL;
    while (fg_is_elementwise(node) && graph->values[node->in[0]].source == FG_FROM_NODE)
        node = &graph->nodes[graph->values[node->in[0]].producer];
    return fg_node_role(node, FG_ROLE_FILTER) < 0 ? NULL : node;
}

/* A model's own scales suit its own data. These spread the seeded sums over the codes, where most
 * would otherwise saturate or all be equal. */
static void spread_over_codes(const fg_graph *graph, int index, fg_distribution *chosen)
{
    const double spread = 40, signed_rms = 74, unsigned_rms = 147;
    const fg_value *value = &graph->values[index];
    const fg_node *sum = quantized_sum(graph, index);
    if (!sum || value->source != FG_FROM_CONSTANT || value->tensor.dtype != FG_F32)
        return;
    const fg_node *reader = &graph->nodes[value->readers[0]];
    fg_dtype x = fg_node_operand(graph, sum, 0)->dtype;
    double rms = fg_is_float(x)
                     ? 1
                     : sqrt(sum->terms) * signed_rms * (x == FG_U8 ? unsigned_rms : signed_rms);
    if (fg_node_function(reader) == FG_FUNCTION_MUL)
        *chosen = (fg_distribution){0.75, 0.5, {1, 1}, spread / fmax(rms, 1)};
    else if (fg_node_function(reader) == FG_FUNCTION_ADD)
        *chosen = (fg_distribution){1, 1, {1, 1}, spread};
}

static bool has_codes(const fg_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (fg_is_byte(fg_node_result(graph, &graph->nodes[i], 0)->dtype))
            return true;
    return false;
}

static bool hides_intermediates(const fg_graph *graph)
{
    for (const fg_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++) {
        const fg_value *x = node->in_count ? &graph->values[node->in[0]] : NULL;
        if (x && node->uses->windowed && x->source == FG_FROM_NODE && !x->is_output)
            return true;
    }
    return false;
}

bool fg_seed_varies(const fg_graph *excerpt, int value)
{
    const fg_node *reader = filtered_by(excerpt, value);
    return reader && reader->terms > LONG_SUM && hides_intermediates(excerpt) &&
           !has_codes(excerpt);
}

/* The round in which a value that varies is dense. */
static int own_round(const fg_graph *graph, int value)
{
    int round = 0;
    for (int earlier = 0; earlier < value; earlier++)
        round += fg_seed_varies(graph, earlier);
    return round;
}

int fg_seed_rounds(const fg_graph *excerpt)
{
    return (int)fg_max(own_round(excerpt, excerpt->value_count), 1);
}

/* Roughly the root mean square that a value of a chain will have. */
static double expected_scale(const fg_graph *graph, int index)
{
    const double passed = 0.75; /* by an activation */
    const fg_value *value = &graph->values[index];
    double wanted = fg_value_distribution(graph, index, true).scale;
    if (value->source != FG_FROM_NODE)
        return wanted;
    const fg_node *producer = &graph->nodes[value->producer];
    if (fg_node_role(producer, FG_ROLE_FILTER) >= 0 || !producer->in_count)
        return passed * wanted;
    return expected_scale(graph, producer->in[0]);
}

/* Each filter of a forward convolution takes the next few channels, each at one tap. */
static void fill_sparse(const fg_graph *graph, const fg_node *reader, const fg_tensor *w,
                        double scale, void *memory)
{
    int64_t channels = w->shape[1], groups = fg_node_operand(graph, reader, 0)->shape[1] / channels;
    int64_t count = fg_min(SPARSE_READERS * fg_divide_up(channels, w->shape[0] / groups), channels);
    scale *= sqrt(reader->terms / (double)count);
    uint64_t seed = 0;
    memset(memory, 0, fg_tensor_bytes(w));
    for (int64_t i = 0; i < w->shape[0] * count; i++) {
        int64_t at[FG_MAX_RANK] = {i / count, i % channels};
        for (int axis = 2; axis < w->rank; axis++)
            at[axis] = fg_random_below(&seed, w->shape[axis]);
        double weight = 0.7 + 0.6 * 0x1p-32 * (double)(fg_random(&seed) >> 32);
        fg_element_write(w->dtype, memory, fg_offset(w->strides, at, w->rank),
                         (i % 2 ? scale : -scale) * weight);
    }
}

/* A rectified input has a mean, under which a filter that leans one way would pin its channel to a
 * clamp, and hide every fault in it. */
static void centre_filters(const fg_tensor *w, void *memory)
{
    fg_tensor one = *w;
    one.shape[0] = 1;
    for (int64_t filter = 0; filter < w->shape[0]; filter++) {
        double sum = 0, row[FG_ROW];
        for (int pass = 0; pass < 2; pass++) {
            double mean = sum / (double)fg_tensor_count(&one);
            fg_rows rows;
            for (fg_rows_start(&rows, &one, one.strides); fg_rows_next(&rows);) {
                int64_t offset = filter * w->strides[0] + rows.offsets[0];
                fg_row_read(w->dtype, memory, offset, rows.strides[0], rows.count, row);
                for (int i = 0; i < rows.count; i++) {
                    sum += row[i];
                    row[i] -= mean;
                    /* Some matrix units read a subnormal f16 as zero. */
                    row[i] = fabs(row[i]) < 0x1p-14 ? 0x1p-14 : row[i];
                }
                if (pass)
                    fg_row_write(w->dtype, memory, offset, rows.strides[0], rows.count, row);
            }
        }
    }
}

void fg_seed_value(const fg_graph *excerpt, int value, int round, void *memory)
{
    const fg_tensor *tensor = &excerpt->values[value].tensor;
    bool chain = count_anchors(excerpt) > 1 && !has_codes(excerpt);
    fg_distribution chosen = fg_value_distribution(excerpt, value, chain);
    spread_over_codes(excerpt, value, &chosen);
    if (chosen.indices)
        chosen.signs[1] = -1;
    const fg_node *reader = chain ? filtered_by(excerpt, value) : NULL;
    /* Every link's sums must reach its clamp, and stay clear of it most of the time. */
    if (reader)
        chosen.scale *= fg_value_distribution(excerpt, reader->out[0], true).scale /
                        expected_scale(excerpt, reader->in[0]);
    if (reader && round != FG_ALL_DENSE && fg_seed_varies(excerpt, value) &&
        round != own_round(excerpt, value)) {
        fill_sparse(excerpt, reader, tensor, chosen.scale, memory);
        return;
    }
    fg_value_fill(excerpt, value, tensor, &chosen, memory);
    if (reader && reader->terms > 2 && excerpt->values[reader->in[0]].source == FG_FROM_NODE)
        centre_filters(tensor, memory);
}

/* ---- Outliers ---- */

static const fg_node *first_sum(const fg_graph *graph)
{
    for (int i = 0; i < graph->node_count; i++)
        if (fg_node_role(&graph->nodes[i], FG_ROLE_FILTER) >= 0)
            return &graph->nodes[i];
    return NULL;
}

int fg_seed_outlier_input(const fg_graph *excerpt, fg_math math)
{
    const fg_node *node = first_sum(excerpt);
    if (!node || math != FG_MATH_DEFAULT || count_anchors(excerpt) > 1)
        return -1;
    const fg_value *x = &excerpt->values[node->in[0]];
    return x->source == FG_FROM_INPUT && x->tensor.dtype == FG_F32 && fg_tensor_count(&x->tensor)
               ? node->in[0]
               : -1;
}

/* The elements of x within `reach` of `at` along each axis. */
typedef struct box {
    int64_t at[FG_MAX_RANK], reach[FG_MAX_RANK];
} box;

static void change_box(const fg_tensor *x, float *data, const box *part, float factor, float added)
{
    assert(x->rank <= FG_MAX_RANK);
    int64_t counts[FG_MAX_RANK] = {0}, at[FG_MAX_RANK] = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t first = fg_max(part->at[axis] - part->reach[axis], 0);
        counts[axis] = fg_min(part->at[axis] + part->reach[axis] + 1, x->shape[axis]) - first;
        data += first * x->strides[axis];
    }
    do {
        float *element = &data[fg_offset(x->strides, at, x->rank)];
        *element = *element * factor + added;
    } while (fg_advance(at, counts, x->rank));
}

/* A box of whole pixels, as far from its middle as a window reaches and then `margin` more. */
static box pixels_around(const fg_node *node, const fg_tensor *x, box part, int64_t windows,
                         int64_t margin)
{
    const fg_window *window = &node->settings.window;
    for (int axis = 0, own = fg_window_start(x->rank) - 2; axis < x->rank; axis++, own++) {
        if (node->uses->windowed >> axis & 1)
            part.reach[axis] = windows * (window->kernel[own] / 2) * window->dilation[own] + margin;
        else if (node->uses->summed >> axis & 1)
            part.reach[axis] = x->shape[axis];
    }
    return part;
}

void fg_seed_outliers(const fg_graph *excerpt, int input, void *memory, fg_sites *sites)
{
    enum { ZEROS, LOUD_PIXEL, LOUD_ELEMENT, NOT_A_NUMBER, INFINITE };
    static_assert(INFINITE + 1 == FG_OUTLIER_SITES, "a site for each");
    const fg_node *node = first_sum(excerpt);
    const fg_tensor *x = &excerpt->values[input].tensor, *result = fg_node_result(excerpt, node, 0);
    box places[FG_OUTLIER_SITES] = {0}, window = pixels_around(node, x, (box){0}, 1, 2);
    *sites = (fg_sites){0};
    memset(sites->at, -1, sizeof sites->at);
    for (int axis = 0; axis < x->rank; axis++) {
        int8_t along = node->uses->axis[axis];
        /* No two share a row or a column, so that one guard seldom covers for another. */
        for (int site = 0; site < FG_OUTLIER_SITES; site++) {
            int64_t tenths = 1 + 2 * ((site + 2) * (1 + axis % 2) % FG_OUTLIER_SITES);
            places[site].at[axis] = x->shape[axis] * tenths / 10;
            if (along >= 0)
                sites->at[site][along] =
                    places[site].at[axis] * result->shape[along] / x->shape[axis];
        }
        if (along >= 0)
            sites->reach[along] = window.reach[axis];
    }
    /* Loud surroundings lift an error among the zeros above what a bias would hide. */
    box loud = pixels_around(node, x, places[ZEROS], 1, 4);
    box zeros = pixels_around(node, x, places[ZEROS], 1, 1);
    box pixel = pixels_around(node, x, places[LOUD_PIXEL], 0, 0);
    change_box(x, memory, &loud, 0x1p10f, 0);
    change_box(x, memory, &zeros, 0, 0);
    change_box(x, memory, &pixel, 0, -0x1p24f);
    change_box(x, memory, &places[LOUD_ELEMENT], 0, 0x1p30f);
    change_box(x, memory, &places[INFINITE], 1, INFINITY);
    change_box(x, memory, &places[NOT_A_NUMBER], 1, NAN);
}
