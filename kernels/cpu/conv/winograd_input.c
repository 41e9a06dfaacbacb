/* From tiles of X to the matrices of inputs. */
#include "kernels/cpu/conv/winograd.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/conv/words.h"

enum { SIDE = FG_WINOGRAD_MOST_POINTS, RUN_CHANNELS = 128, STAGED = 32, QUAD = 4 };

/* The channels of each pixel of a tile, by column and then row. */
typedef const float *tile_pixels[SIDE][SIDE];

FG_INLINE void transform_tile(int side, tile_pixels pixels, int64_t channels, float *to,
                              int64_t pitch)
{
    for (int64_t channel = 0; channel < channels; channel += FG_LANES) {
        fg_floats half_done[SIDE][SIDE], line[SIDE], done[SIDE];
#pragma GCC unroll 1
        for (int column = 0; column < side; column++) {
            FG_EACH (row, side)
                line[row] = fg_load(pixels[column][row] + channel);
            FG_WITH_SIDE(side, fg_transform_input_line, line, done);
            FG_EACH (row, side)
                half_done[row][column] = done[row];
        }
        float *point = to + channel;
#pragma GCC unroll 1
        for (int row = 0; row < side; row++) {
            FG_WITH_SIDE(side, fg_transform_input_line, half_done[row], done);
            FG_EACH (column, side) {
                fg_store(point, done[column]);
                point += pitch;
            }
        }
    }
}

__attribute__((noinline)) static void transform(int side, tile_pixels pixels, int64_t channels,
                                                float *to, int64_t pitch)
{
    FG_WITH_SIDE(side, transform_tile, pixels, channels, to, pitch);
}

/* Along one axis, the inputs of a tile for one piece: the offset of the first, which may be outside
 * X, and those that are inside and reach a result. */
typedef struct reach {
    int64_t offset, step;
    int first, end;
} reach;

typedef struct input_patch {
    int64_t offset;
    reach rows, columns;
} input_patch;

static reach find_reach(const fg_cpu_winograd *winograd, int axis, int64_t tile, int64_t piece)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_window *window = &shape->conv.window;
    int64_t stride = window->stride[axis], output = tile * shape->m;
    int64_t corner = output * stride + fg_piece_origin(shape, axis, piece) - window->pad[axis];
    int64_t end =
        fg_min(shape->m, window->output[axis] - output) + fg_piece_taps(shape, axis, piece) - 1;
    if (corner + end * stride > window->input[axis])
        end = fg_min(end, fg_max(0, fg_divide_up(window->input[axis] - corner, stride)));
    int64_t first = corner < 0 ? fg_min(end, fg_divide_up(-corner, stride)) : 0;
    int64_t pitch = winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_D + axis];
    return (reach){corner * pitch, stride * pitch, (int)first, (int)end};
}

static int64_t place_in_patch(const input_patch *patch, int row, int column)
{
    return patch->offset + patch->rows.offset + patch->columns.offset + row * patch->rows.step +
           column * patch->columns.step;
}

static void point_at_patch(const input_patch *patch, int side, const float *base,
                           tile_pixels pixels)
{
    static _Alignas(64) const float zeros[RUN_CHANNELS];
    reach rows = patch->rows, columns = patch->columns;
    if (rows.end - rows.first < side || columns.end - columns.first < side)
        for (int column = 0; column < side; column++)
            for (int row = 0; row < SIDE; row++)
                pixels[column][row] = zeros;
    for (int column = columns.first; column < columns.end; column++)
        for (int row = rows.first; row < rows.end; row++)
            pixels[column][row] = base + place_in_patch(patch, row, column);
}

/* Channels that are not whole vectors of adjacent f32 are first copied to be so. */
static void transform_gathered(const fg_cpu_winograd *winograd, const input_patch *patch,
                               int64_t channel, float *to, int64_t pitch)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t channel_stride = winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_C];
    const char *x = winograd->epilogue.program.pointers[FG_SLOT_X];
    int64_t size = (int64_t)fg_dtype_size(winograd->dtype);
    _Alignas(64) float staged[SIDE][SIDE][STAGED];
    tile_pixels pixels;
    input_patch in_staged = {0,
                             {0, SIDE * STAGED, patch->rows.first, patch->rows.end},
                             {0, STAGED, patch->columns.first, patch->columns.end}};
    point_at_patch(&in_staged, shape->side, staged[0][0], pixels);
    for (; channel < shape->conv.channels; channel += STAGED) {
        fg_word_copy copy = {.dtype = winograd->dtype,
                             .lines = patch->columns.end - patch->columns.first,
                             .count = fg_min(STAGED, shape->conv.channels - channel),
                             .line_stride = patch->columns.step,
                             .stride = channel_stride,
                             .pitch = STAGED,
                             .spacing = 1};
        int64_t last_vector = copy.count / FG_LANES * FG_LANES;
        for (int row = patch->rows.first; row < patch->rows.end && copy.lines; row++) {
            for (int column = 0; last_vector < copy.count && column < SIDE; column++)
                fg_store(staged[row][column] + last_vector, (fg_floats){0});
            int64_t offset =
                place_in_patch(patch, row, patch->columns.first) + channel * channel_stride;
            FG_NAME(fg_copy_words)(&copy, x + offset * size, staged[row][patch->columns.first]);
        }
        transform(shape->side, pixels, copy.count, to + channel, pitch);
    }
}

static void transform_patch(const fg_cpu_winograd *winograd, input_patch patch, float *to,
                            int64_t pitch)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_cpu_program *program = &winograd->epilogue.program;
    bool adjacent = winograd->dtype == FG_F32 && program->strides[FG_SLOT_X][FG_AXIS_C] == 1;
    int64_t in_place = adjacent ? shape->conv.channels / FG_LANES * FG_LANES : 0;
    if (in_place < shape->conv.channels)
        transform_gathered(winograd, &patch, in_place, to, pitch);
    for (int64_t channel = 0; channel < in_place; channel += RUN_CHANNELS) {
        tile_pixels pixels;
        point_at_patch(&patch, shape->side, program->pointers[FG_SLOT_X], pixels);
        transform(shape->side, pixels, fg_min(RUN_CHANNELS, in_place - channel), to + channel,
                  pitch);
        patch.offset += RUN_CHANNELS;
    }
}

static void transform_pieces(const fg_cpu_winograd *winograd, int64_t image, const int64_t *tile,
                             float *to, int64_t pitch)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    input_patch patch = {image};
    for (int64_t down = 0; down < shape->pieces[FG_HEIGHT]; down++) {
        patch.rows = find_reach(winograd, FG_HEIGHT, tile[FG_HEIGHT], down);
        for (int64_t across = 0; across < shape->pieces[FG_WIDTH];
             across++, to += shape->piece_depth) {
            patch.columns = find_reach(winograd, FG_WIDTH, tile[FG_WIDTH], across);
            transform_patch(winograd, patch, to, pitch);
        }
    }
}

/* Where pieces share vectors, each lane has a reach of its own along an axis. */
typedef struct lane_reaches {
    int64_t tile; /* that they are for */
    bool inside;  /* the whole of that tile is inside X, for every piece */
    reach lanes[FG_WINOGRAD_SHARED_DEPTH];
} lane_reaches;

static void spread_reaches(const fg_cpu_winograd *winograd, int axis, int64_t tile,
                           lane_reaches *reaches)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_window *window = &shape->conv.window;
    int64_t channel_stride =
        axis == FG_HEIGHT ? winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_C] : 0;
    int64_t corner = tile * shape->m * window->stride[axis] - window->pad[axis];
    int64_t last = corner + fg_piece_origin(shape, axis, shape->pieces[axis] - 1) +
                   (shape->side - 1) * window->stride[axis];
    if (tile == reaches->tile)
        return;
    reaches->tile = tile;
    reaches->inside = corner >= 0 && last < window->input[axis];
    reach *lane = reaches->lanes;
    for (int64_t down = 0; down < shape->pieces[FG_HEIGHT]; down++)
        for (int64_t across = 0; across < shape->pieces[FG_WIDTH]; across++) {
            reach found = find_reach(winograd, axis, tile, axis == FG_HEIGHT ? down : across);
            for (int64_t i = 0; i < shape->piece_depth; i++)
                *lane++ =
                    (reach){found.offset + i * channel_stride, found.step, found.first, found.end};
        }
    for (; (lane - reaches->lanes) % QUAD; lane++)
        *lane = reaches->lanes[0];
}

typedef float quad __attribute__((vector_size(4 * QUAD)));
typedef quad gathered_tile[SIDE][SIDE][FG_LANES / QUAD];

/* Four lanes are joined in a register and stored together, which is quicker than a gather. */
FG_INLINE void gather_quad(bool inside, int side, const float *x, const reach *rows,
                           const reach *columns, gathered_tile gathered, int place)
{
    int64_t corners[QUAD], row_step = rows->step, column_step = columns->step;
    FG_EACH (i, QUAD)
        corners[i] = rows[i].offset + columns[i].offset;
    for (int row = 0; row < side; row++) {
        unsigned reached[QUAD];
        FG_EACH (i, QUAD)
            fg_prefetch(x, 4 * (corners[i] + row * row_step + 2 * SIDE * column_step));
        FG_EACH (i, QUAD)
            reached[i] = row < rows[i].first || row >= rows[i].end
                             ? 0
                             : (1u << columns[i].end) - (1u << columns[i].first);
        for (int column = 0; column < side; column++) {
            int64_t offset = row * row_step + column * column_step;
            float lanes[QUAD];
            FG_EACH (i, QUAD)
                lanes[i] = inside || reached[i] >> column & 1 ? x[corners[i] + offset] : 0;
            gathered[column][row][place] = (quad){lanes[0], lanes[1], lanes[2], lanes[3]};
        }
    }
}

static void transform_shared(const fg_cpu_winograd *winograd, int64_t image,
                             const lane_reaches *rows, const lane_reaches *columns,
                             gathered_tile gathered, float *to, int64_t pitch)
{
    const float *x = (float *)winograd->epilogue.program.pointers[FG_SLOT_X] + image;
    int side = winograd->shape.side;
    tile_pixels pixels;
    FG_EACH (column, SIDE)
        FG_EACH (row, SIDE)
            pixels[column][row] = (const float *)gathered[column][row];
    for (int lane = 0; lane < winograd->shape.depth; lane += QUAD) {
        int place = lane % FG_LANES / QUAD;
        if (rows->inside && columns->inside)
            gather_quad(true, side, x, rows->lanes + lane, columns->lanes + lane, gathered, place);
        else
            gather_quad(false, side, x, rows->lanes + lane, columns->lanes + lane, gathered, place);
        if (place == FG_LANES / QUAD - 1 || lane + QUAD >= winograd->shape.depth)
            transform(side, pixels, FG_LANES, to + lane - place * QUAD, pitch);
    }
}

void FG_NAME(fg_winograd_transform_inputs)(const fg_cpu_winograd *winograd,
                                           const fg_winograd_part *part)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t image_stride = winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_N];
    int64_t tiles[] = {shape->conv.batch, shape->down, shape->across}, tile[3];
    fg_unflatten(part->first_tile, tiles, 3, tile);
    bool shared = shape->piece_depth % FG_LANES;
    lane_reaches rows, columns;
    rows.tile = columns.tile = -1;
    _Alignas(64) gathered_tile gathered;
    if (shared)
        memset(gathered, 0, sizeof gathered);
    for (int64_t row = 0; row < part->tiles; row++, fg_advance(tile, tiles, 3)) {
        int64_t image = part->group * shape->conv.x_group_stride + tile[0] * image_stride;
        float *to = part->inputs.data + row * part->inputs.tile_pitch;
        if (!shared) {
            transform_pieces(winograd, image, tile, to, part->inputs.point_pitch);
            continue;
        }
        spread_reaches(winograd, FG_HEIGHT, tile[FG_HEIGHT], &rows);
        spread_reaches(winograd, FG_WIDTH, tile[FG_WIDTH], &columns);
        transform_shared(winograd, image, &rows, &columns, gathered, to, part->inputs.point_pitch);
    }
}
