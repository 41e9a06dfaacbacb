/* From tiles of X to the matrices of inputs. */
#include "kernels/cpu/conv/winograd_guard.h"
#include "kernels/cpu/conv/winograd_line.h"
#include "kernels/cpu/conv/words.h"

enum { SIDE = FG_WINOGRAD_MOST_POINTS, RUN_CHANNELS = 128, STAGED = 32, QUAD = 4 };

/* One reading of a tile, into its row of the matrices. */
typedef struct tile_pass {
    int side;
    float *to;
    int64_t pitch;
    int64_t ahead;       /* bytes from a pixel of X to that of the next tile */
    bool direct;         /* the pixels are copied as they are */
    bool copies;         /* but only if this is set too */
    int direct_run;      /* the tiles since the last that was not direct */
    const float *maxima; /* NULL if they are not measured */
    float caution;
    fg_tile_measure measure;
} tile_pass;

FG_INLINE void transform_tile(int side, fg_tile_pixels pixels, int64_t channels, float *to,
                              int64_t pitch, int64_t ahead)
{
    for (int64_t channel = 0; channel < channels; channel += FG_LANES) {
        fg_floats half_done[SIDE][SIDE], line[SIDE], done[SIDE];
#pragma GCC unroll 1
        for (int column = 0; column < side; column++) {
            FG_EACH (row, side)
                line[row] = fg_load(pixels[column][row] + channel);
            /* A tile has more streams than the processor follows by itself. */
            if (channel % FG_LINE_FLOATS == 0)
                FG_EACH (row, side)
                    fg_prefetch_far(pixels[column][row] + channel, ahead);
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

static void copy_tile(int side, fg_tile_pixels pixels, int64_t channels, float *to, int64_t pitch)
{
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++, to += pitch) {
            const float *from = pixels[column][row];
            for (int64_t channel = 0; channel < channels; channel += FG_LANES)
                fg_store(to + channel, fg_load(from + channel));
        }
}

/* Takes channels that start at `place` in the depth. */
__attribute__((noinline)) static void transform(tile_pass *pass, fg_tile_pixels pixels,
                                                int64_t channels, int64_t place)
{
    if (!pass->direct)
        FG_WITH_SIDE(pass->side, transform_tile, pixels, channels, pass->to + place, pass->pitch,
                     pass->ahead);
    else if (pass->copies)
        copy_tile(pass->side, pixels, channels, pass->to + place, pass->pitch);
    if (pass->maxima) {
        const float *maxima = pass->maxima + place;
        FG_NAME(fg_winograd_measure)(pass->side, pixels, channels, maxima, &pass->measure);
    }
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
                           fg_tile_pixels pixels)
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
                               int64_t channel, tile_pass *pass, int64_t place)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t channel_stride = winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_C];
    const char *x = winograd->epilogue.program.pointers[FG_SLOT_X];
    int64_t size = (int64_t)fg_dtype_size(winograd->dtype);
    _Alignas(64) float staged[SIDE][SIDE][STAGED];
    fg_tile_pixels pixels;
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
        transform(pass, pixels, copy.count, place + channel);
    }
}

static void transform_patch(const fg_cpu_winograd *winograd, input_patch patch, tile_pass *pass,
                            int64_t place)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const fg_cpu_program *program = &winograd->epilogue.program;
    bool adjacent = winograd->dtype == FG_F32 && program->strides[FG_SLOT_X][FG_AXIS_C] == 1;
    int64_t in_place = adjacent ? shape->conv.channels / FG_LANES * FG_LANES : 0;
    pass->ahead = 0;
    if (in_place < shape->conv.channels)
        transform_gathered(winograd, &patch, in_place, pass, place);
    pass->ahead = shape->m * patch.columns.step * FG_WORD_BYTES;
    for (int64_t channel = 0; channel < in_place; channel += RUN_CHANNELS) {
        fg_tile_pixels pixels;
        point_at_patch(&patch, shape->side, program->pointers[FG_SLOT_X], pixels);
        transform(pass, pixels, fg_min(RUN_CHANNELS, in_place - channel), place + channel);
        patch.offset += RUN_CHANNELS;
    }
}

static void transform_pieces(const fg_cpu_winograd *winograd, int64_t image, const int64_t *tile,
                             tile_pass *pass)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    input_patch patch = {image};
    int64_t place = 0;
    for (int64_t down = 0; down < shape->pieces[FG_HEIGHT]; down++) {
        patch.rows = find_reach(winograd, FG_HEIGHT, tile[FG_HEIGHT], down);
        for (int64_t across = 0; across < shape->pieces[FG_WIDTH];
             across++, place += shape->piece_depth) {
            patch.columns = find_reach(winograd, FG_WIDTH, tile[FG_WIDTH], across);
            transform_patch(winograd, patch, pass, place);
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
                             gathered_tile gathered, tile_pass *pass)
{
    const float *x = (float *)winograd->epilogue.program.pointers[FG_SLOT_X] + image;
    int side = winograd->shape.side;
    fg_tile_pixels pixels;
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
            transform(pass, pixels, FG_LANES, lane - place * QUAD);
    }
}

/* What is kept from tile to tile where pieces share vectors. */
typedef struct shared_lanes {
    lane_reaches rows, columns;
    _Alignas(64) gathered_tile gathered;
} shared_lanes;

static void read_tile(const fg_cpu_winograd *winograd, int64_t group, const int64_t *tile,
                      shared_lanes *shared, tile_pass *pass)
{
    int64_t image = group * winograd->shape.conv.x_group_stride +
                    tile[0] * winograd->epilogue.program.strides[FG_SLOT_X][FG_AXIS_N];
    if (!shared) {
        transform_pieces(winograd, image, tile, pass);
        return;
    }
    spread_reaches(winograd, FG_HEIGHT, tile[FG_HEIGHT], &shared->rows);
    spread_reaches(winograd, FG_WIDTH, tile[FG_WIDTH], &shared->columns);
    transform_shared(winograd, image, &shared->rows, &shared->columns, shared->gathered, pass);
}

/* A tile is measured as it is read for the route of the one before, and read again if its own is
 * the other. So data that is all unsafe pays for no transforms and, where it need not be
 * copied, for few measurements: the direct route is never wrong. */
static fg_tile_route guard_tile(const fg_cpu_winograd *winograd, int64_t group, const int64_t *tile,
                                shared_lanes *shared, tile_pass *pass)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    const int64_t *output = shape->conv.window.output;
    enum { TRUSTED_RUN = 4 };
    if (++pass->direct_run > TRUSTED_RUN && pass->direct_run % TRUSTED_RUN && !pass->copies)
        return FG_TILE_DIRECT;
    pass->maxima = winograd->guard.maxima + group * fg_maxima_pitch(shape);
    pass->measure.started = false;
    read_tile(winograd, group, tile, shared, pass);
    int rows = (int)fg_min(shape->m, output[FG_HEIGHT] - tile[FG_HEIGHT] * shape->m);
    int columns = (int)fg_min(shape->m, output[FG_WIDTH] - tile[FG_WIDTH] * shape->m);
    fg_tile_route route =
        FG_NAME(fg_winograd_route)(winograd, &pass->measure, pass->caution, rows, columns);
    if (route != FG_TILE_DIRECT)
        pass->direct_run = 0;
    if (route != FG_TILE_ZERO && pass->direct != (route == FG_TILE_DIRECT)) {
        pass->direct = !pass->direct;
        pass->maxima = NULL;
        if (!pass->direct || pass->copies)
            read_tile(winograd, group, tile, shared, pass);
    }
    return route;
}

void FG_NAME(fg_winograd_transform_inputs)(const fg_cpu_winograd *winograd,
                                           const fg_winograd_part *part)
{
    const fg_cpu_winograd_shape *shape = &winograd->shape;
    int64_t tiles[] = {shape->conv.batch, shape->down, shape->across}, tile[3];
    fg_unflatten(part->first_tile, tiles, 3, tile);
    shared_lanes lanes, *shared = shape->piece_depth % FG_LANES ? &lanes : NULL;
    if (shared) {
        lanes.rows.tile = lanes.columns.tile = -1;
        memset(lanes.gathered, 0, sizeof lanes.gathered);
    }
    tile_pass pass;
    pass.side = shape->side;
    pass.pitch = part->inputs.point_pitch;
    pass.direct = false;
    pass.copies = !winograd->guard.in_place;
    pass.direct_run = 0;
    pass.maxima = NULL;
    pass.caution = winograd->guard.maxima ? FG_NAME(fg_winograd_caution)(winograd, part->group) : 1;
    for (int64_t row = 0; row < part->tiles; row++, fg_advance(tile, tiles, 3)) {
        pass.to = part->inputs.data + row * part->inputs.tile_pitch;
        fg_tile_route route = FG_TILE_TRANSFORMED;
        if (winograd->guard.maxima)
            route = guard_tile(winograd, part->group, tile, shared, &pass);
        else
            read_tile(winograd, part->group, tile, shared, &pass);
        part->routes[row] = (uint8_t)route;
    }
}
