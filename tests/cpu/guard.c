/* Under the default math mode, every result of a Winograd solver is held to its own window. */
#include <math.h>

#include "tests/cpu/bare.h"

static const double TOLERANCE = 1e-4;

typedef enum input_kind {
    NOISE,
    RECTIFIED,
    SPARSE,
    FLAT,
    ONE_ELEMENT,
    ONE_PIXEL,
    SOME_ELEMENTS,
    SOME_PIXELS,
    MASKED,
    CHECKERED,
    RAMP,
    BRIGHT_BORDER,
    ONE_LOUD_CHANNEL,
    GREY, /* the channels are copies of one another */
    SCALED,
    INPUT_KINDS
} input_kind;

typedef enum filter_kind {
    NORMAL,
    SIGNS,
    BOX,
    UNEVEN, /* each channel has a scale, and its inputs the inverse */
    DEAD,   /* some channels have zeros or subnormal weights, and huge inputs */
    ONE_WEIGHT,
    FILTER_KINDS
} filter_kind;

typedef struct trial {
    uint64_t seed;
    bare_conv bare;
    input_kind input;
    filter_kind filter;
    float outlier;
    float *x, *w, *y;
    double *expected, *allowed;
} trial;

static double uniform(uint64_t *seed) { return (double)(fg_random(seed) >> 11) * 0x1p-53; }

static double normal(uint64_t *seed)
{
    return sqrt(-2 * log(1 - uniform(seed))) * cos(2 * M_PI * uniform(seed));
}

/* Most are near the size at which a tile stops being safe. */
static float draw_outlier(uint64_t *seed)
{
    static const float extremes[] = {-9999, 1e6f, 1e30f, NAN, INFINITY, -INFINITY};
    return pick(seed, 0, 2) ? (float)pow(10, 4 * uniform(seed))
                            : extremes[pick(seed, 0, FG_COUNT(extremes) - 1)];
}

static double draw_input(trial *self, int64_t channel, int64_t row, int64_t column,
                         uint64_t pixel_seed)
{
    const int64_t *size = self->bare.problem.conv.window.input;
    double noise = normal(&self->seed), outlier = self->outlier;
    double mild = fabs(outlier) < 1e20 ? fabs(outlier) : 1e20;
    bool middle = row == size[1] / 2 && column == size[2] / 2, rare = !pick(&pixel_seed, 0, 39);
    switch (self->input) {
    case RECTIFIED:
        return fmax(0, noise);
    case SPARSE:
        return fmax(0, noise - 1.5);
    case FLAT:
        return middle ? outlier : 1.1;
    case ONE_ELEMENT:
        return middle && channel == 0 ? outlier : noise;
    case ONE_PIXEL:
        return middle ? outlier : noise;
    case SOME_ELEMENTS:
        return pick(&self->seed, 0, 299) ? noise : outlier;
    case SOME_PIXELS:
        return rare ? outlier : noise;
    case MASKED:
        return 2 * column + row > size[2] ? 0 : 255 * uniform(&self->seed);
    case CHECKERED:
        return (row + column) % 2 ? noise + 3 : (row / 5 + column / 5) % 2 ? -mild : -3;
    case RAMP:
        return noise * pow(mild, (double)(row - column) / (double)fg_max(16, size[1] + size[2]));
    case BRIGHT_BORDER:
        return row == 0 || column == size[2] - 1 ? outlier : noise;
    case ONE_LOUD_CHANNEL:
        return channel ? 1e-4 * noise : rare ? outlier : noise;
    case GREY:
        return rare ? outlier : normal(&pixel_seed);
    case SCALED:
        return noise * (mild > 100 ? 1e30 : 1e-30);
    default:
        return noise;
    }
}

/* The factors of a channel's weights and of its inputs. */
static void scale_channel(trial *self, int64_t channel, double *weights, double *inputs)
{
    *weights = *inputs = 1;
    if (!isfinite(self->outlier) || self->outlier > 1e6 || self->input == SCALED)
        return;
    if (self->filter == UNEVEN) {
        *weights = pow(10, pick(&self->seed, -6, 6));
        *inputs = 1 / *weights;
    } else if (self->filter == DEAD && channel % 3 == 1) {
        *weights = channel % 2 ? 0 : 1e-41;
        *inputs = self->input % 2 ? 1e6 : 1e36 / fmax(255, fabs(self->outlier));
    }
}

static float *x_at(const trial *self, int64_t image, int64_t channel, int64_t row, int64_t column)
{
    const int64_t at[] = {image, channel, 0, row, column};
    return self->x + fg_offset(self->bare.problem.slots[FG_SLOT_X].strides, at, FG_CONV_RANK);
}

/* `channel` counts over all groups. */
static float *w_at(const trial *self, int64_t filter, int64_t channel, int64_t tap)
{
    const fg_conv *conv = &self->bare.problem.conv;
    const int64_t at[] = {filter, channel % conv->channels, 0, tap / conv->window.kernel[2],
                          tap % conv->window.kernel[2]};
    return self->w + self->bare.w_origin + channel / conv->channels * conv->w_group_stride +
           fg_offset(self->bare.problem.slots[FG_SLOT_W].strides, at, FG_CONV_RANK);
}

static void draw_data(trial *self)
{
    static const float strange[] = {NAN, INFINITY, -INFINITY, 1e15f};
    const fg_conv *conv = &self->bare.problem.conv;
    int64_t taps = fg_product(conv->window.kernel, FG_SPATIAL), width = conv->window.input[2];
    int64_t pixels = fg_product(conv->window.input, FG_SPATIAL);
    uint64_t pixel_seed = fg_random(&self->seed);
    for (int64_t channel = 0; channel < conv->groups * conv->channels; channel++) {
        double weights, inputs;
        scale_channel(self, channel, &weights, &inputs);
        for (int64_t i = 0; i < conv->filters * taps; i++) {
            double drawn = normal(&self->seed);
            drawn = self->filter == BOX ? 0.11 : self->filter == SIGNS ? copysign(1, drawn) : drawn;
            *w_at(self, i / taps, channel, i % taps) = (float)(drawn * weights);
        }
        for (int64_t i = 0; i < conv->batch * pixels; i++) {
            int64_t row = i % pixels / width, column = i % width;
            *x_at(self, i / pixels, channel, row, column) =
                (float)(inputs * draw_input(self, channel, row, column, pixel_seed + (uint64_t)i));
        }
    }
    bool large = self->input == SCALED || (isfinite(self->outlier) && self->outlier > 1e6);
    if (self->filter == ONE_WEIGHT)
        *w_at(self, 0, 0, 0) = strange[pick(&self->seed, 0, large ? 2 : 3)];
}

/* Adds one channel's share of every result and of its allowance. */
static void add_channel(trial *self, int64_t channel)
{
    const fg_problem *problem = &self->bare.problem;
    const fg_conv *conv = &problem->conv;
    const fg_window *window = &conv->window;
    int64_t taps = fg_product(window->kernel, FG_SPATIAL), at[FG_CONV_RANK] = {0};
    const int64_t *strides = problem->slots[BARE_RESULT].strides;
    const int64_t pixels[] = {conv->batch, 1, 1, window->output[1], window->output[2]};
    int64_t first = channel / conv->channels * conv->filters * strides[FG_AXIS_C];
    int64_t filter_stride = problem->slots[FG_SLOT_W].strides[FG_AXIS_N];
    double largest = 0;
    for (int64_t i = 0; i < conv->filters * taps; i++) {
        double size = fabs(*w_at(self, i / taps, channel, i % taps));
        largest = isfinite(size) ? fmax(largest, size) : largest;
    }
    for (int64_t tap = 0; tap < taps; tap++) {
        const float *w = w_at(self, 0, channel, tap);
        int64_t down = tap / window->kernel[2] - window->pad[1];
        int64_t across = tap % window->kernel[2] - window->pad[2];
        memset(at, 0, sizeof at);
        do {
            int64_t row = at[FG_AXIS_H] * window->stride[1] + down;
            int64_t column = at[FG_AXIS_W] * window->stride[2] + across;
            if (row < 0 || row >= window->input[1] || column < 0 || column >= window->input[2])
                continue;
            double x = *x_at(self, at[FG_AXIS_N], channel, row, column);
            int64_t place = first + fg_offset(strides, at, FG_CONV_RANK);
            for (int64_t k = 0; k < conv->filters; k++, place += strides[FG_AXIS_C]) {
                self->expected[place] += x * w[k * filter_stride];
                self->allowed[place] += TOLERANCE * fabs(x) * largest;
            }
        } while (fg_advance(at, pixels, FG_CONV_RANK));
    }
}

static void open_trial(trial *self, const bare_shape *shape)
{
    bare_pose(shape, &self->bare);
    const int64_t *counts = self->bare.counts;
    self->x = calloc((size_t)counts[FG_SLOT_X], sizeof(float));
    self->w = calloc((size_t)counts[FG_SLOT_W], sizeof(float));
    self->y = malloc((size_t)counts[BARE_RESULT] * sizeof(float));
    self->expected = calloc((size_t)counts[BARE_RESULT], sizeof(double));
    self->allowed = calloc((size_t)counts[BARE_RESULT], sizeof(double));
    draw_data(self);
}

static void sum_directly(trial *self)
{
    const fg_conv *conv = &self->bare.problem.conv;
    for (int64_t channel = 0; channel < conv->groups * conv->channels; channel++)
        add_channel(self, channel);
}

static void close_trial(trial *self)
{
    free(self->x);
    free(self->w);
    free(self->y);
    free(self->expected);
    free(self->allowed);
}

static void run_trial(trial *self, const fg_task *task, const fg_config *config)
{
    memset(self->y, 0x7f, (size_t)self->bare.counts[BARE_RESULT] * sizeof(float));
    bare_run(task, config, (float *const[]){self->x, self->w + self->bare.w_origin, self->y});
}

/* The largest error, as a share of what is allowed. */
static double worst_share(const trial *self)
{
    double worst = 0;
    for (int64_t i = 0; i < self->bare.counts[BARE_RESULT]; i++) {
        double got = self->y[i], expected = self->expected[i];
        if (got == expected || (isnan(got) && isnan(expected)))
            continue;
        /* Subnormal products are no more exact than this in any f32 sum. */
        double allowed = self->allowed[i] ? self->allowed[i] + 1e-42 : 0;
        worst = fmax(worst, isfinite(got - expected) ? fabs(got - expected) / allowed : INFINITY);
    }
    return worst;
}

typedef void visitor(trial *self, const fg_task *task, const fg_config *config);

/* Visits each tile size of each Winograd solver that applies, in one of its configurations. */
static void visit_tiles(trial *self, int level, visitor *visit)
{
    fg_target target = bare_target(level);
    fg_task task = {NULL, &self->bare.problem, &target, FG_MATH_DEFAULT, INT64_MAX};
    int visits = 0;
    for (int i = 0; (task.solver = fg_solver_at(i)); i++) {
        fg_reason why;
        if (!strstr(task.solver->name, "cpu_winograd") || !task.solver->applies(&task, &why))
            continue;
        fg_config configs[FG_MAX_CONFIGS] = {0};
        int count = task.solver->configs ? task.solver->configs(&task, configs) : 1;
        for (int first = 0, end = 0; first < count; first = end, visits++) {
            while (end < count && configs[end].values[0] == configs[first].values[0])
                end++;
            visit(self, &task, &configs[pick(&self->seed, first, end - 1)]);
        }
    }
    assert_true(visits > 0);
}

static void check_windows(trial *self, const fg_task *task, const fg_config *config)
{
    run_trial(self, task, config);
    double worst = worst_share(self);
    const fg_conv *conv = &task->problem->conv;
    if (worst > 1)
        fail_msg("%s, F(%d), %d lanes, %d channels: input %d, filter %d and outlier %g give %g "
                 "times the error allowed",
                 task->solver->name, config->values[0], task->target->wave, (int)conv->channels,
                 self->input, self->filter, self->outlier, worst);
}

static bare_shape draw_shape(uint64_t *seed)
{
    static const int channels[] = {1, 2, 3, 8, 16, 19, 40, 64, 130};
    bare_shape shape = {.batch = pick(seed, 1, 2),
                        .groups = pick(seed, 0, 4) ? 1 : 2,
                        .channels = channels[pick(seed, 0, FG_COUNT(channels) - 1)],
                        .x_channels_first = pick(seed, 0, 1),
                        .y_channels_first = !pick(seed, 0, 3),
                        .w_layout = pick(seed, CHANNELS_FIRST, MIRRORED)};
    shape.filters =
        shape.channels > 20 ? pick(seed, 1, 2) * 8 : pick(seed, 1, 9) * pick(seed, 1, 8);
    bool plain = pick(seed, 0, 1) || shape.channels > 64;
    for (int axis = 0; axis < 2; axis++) {
        shape.stride[axis] = plain ? 1 : pick(seed, 1, 3);
        shape.kernel[axis] = plain ? 3 : pick(seed, axis ? shape.stride[axis] + 1 : 1, 10);
        shape.pad[axis] = pick(seed, 0, 5) ? shape.kernel[axis] / 2 : pick(seed, 0, 4);
        shape.input[axis] = shape.kernel[axis] + pick(seed, 2, 13) * shape.stride[axis];
    }
    return shape;
}

static void make_sequence(bare_shape *shape, uint64_t *seed)
{
    *shape = (bare_shape){shape->batch,
                          1,
                          shape->channels,
                          shape->filters,
                          .input = {1, pick(seed, 20, 90)},
                          .kernel = {1, pick(seed, 3, 13)},
                          .stride = {1, 1},
                          .pad = {0, pick(seed, 0, 6)}};
}

static void every_kind_of_data(void **state)
{
    (void)state;
    for (int i = 0; i < 4 * INPUT_KINDS * FILTER_KINDS; i++) {
        trial self = {.seed = (uint64_t)i,
                      .input = i % INPUT_KINDS,
                      .filter = i / INPUT_KINDS % FILTER_KINDS};
        self.outlier = draw_outlier(&self.seed);
        bare_shape shape = draw_shape(&self.seed);
        if (i >= 3 * INPUT_KINDS * FILTER_KINDS)
            make_sequence(&shape, &self.seed);
        open_trial(&self, &shape);
        sum_directly(&self);
        visit_tiles(&self, pick(&self.seed, 0, LEVEL_COUNT - 1), check_windows);
        close_trial(&self);
    }
}

static const bare_shape square = {1, 1, 128, 16, {18, 18}, {3, 3}, {1, 1}, {1, 1}};

/* The bound is tightest for long sums in which one term rules, or every weight is the largest. */
static void outliers_around_the_threshold(void **state)
{
    (void)state;
    static const input_kind inputs[] = {ONE_LOUD_CHANNEL, SOME_PIXELS, GREY};
    for (int i = 0; i < 60; i++) {
        trial self = {.seed = (uint64_t)i, .input = inputs[i % 3], .filter = i % 2 ? SIGNS : BOX};
        self.outlier = (float)pow(2, 2 + i / 6 % 10 + uniform(&self.seed));
        open_trial(&self, &square);
        sum_directly(&self);
        visit_tiles(&self, LEVEL_COUNT - 1, check_windows);
        close_trial(&self);
    }
}

/* Each result is finite, but the input transform's values are not. */
static void inputs_that_overflow_in_the_transforms_alone(void **state)
{
    (void)state;
    for (int level = 0; level < LEVEL_COUNT; level++) {
        trial self = {.seed = 1, .input = NOISE, .filter = SIGNS};
        open_trial(&self, &square);
        for (int64_t i = 0; i < self.bare.counts[FG_SLOT_X]; i++)
            self.x[i] = copysignf(3e38f, self.x[i]);
        for (int64_t i = 0; i < self.bare.counts[FG_SLOT_W]; i++)
            self.w[i] *= 1e-30f;
        sum_directly(&self);
        visit_tiles(&self, level, check_windows);
        close_trial(&self);
    }
}

/* The fast mode has no guard, so a result with the same bits went through the transforms. */
static void check_transformed(trial *self, const fg_task *task, const fg_config *config)
{
    size_t bytes = (size_t)self->bare.counts[BARE_RESULT] * sizeof(float);
    fg_task fast = *task;
    fast.math = FG_MATH_FAST;
    run_trial(self, &fast, config);
    float *unguarded = memcpy(malloc(bytes), self->y, bytes);
    run_trial(self, task, config);
    assert_memory_equal(self->y, unguarded, bytes);
    free(unguarded);
}

static void ordinary_data_is_transformed(void **state)
{
    (void)state;
    for (int i = 0; i < 2 * LEVEL_COUNT; i++) {
        trial self = {.seed = (uint64_t)i, .input = i % 2 ? RECTIFIED : NOISE, .filter = NORMAL};
        open_trial(&self, &square);
        visit_tiles(&self, i / 2, check_transformed);
        close_trial(&self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_data), cmocka_unit_test(outliers_around_the_threshold),
        cmocka_unit_test(inputs_that_overflow_in_the_transforms_alone),
        cmocka_unit_test(ordinary_data_is_transformed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
