/* The drivers and compilers on the simulator, and that the simulator sees the faults it should. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine/gpu/compiler.h"
#include "engine/gpu/driver.h"
#include "engine/gpu/library.h"
#include "engine/gpu/signal_guard.h"
#include "tests/simulator/simulator.h"
#include "tests/support/fixture.h"

enum { GROUPS = 12, THREADS = 128, ELEMENTS = GROUPS * THREADS };

/* One kernel on one device, with a buffer that starts as zeros. */
typedef struct bench {
    fg_context *context;
    const fg_driver *driver;
    fg_gpu *gpu;
    intptr_t saved;
    void *module, *function, *memory;
    float data[ELEMENTS];
} bench;

static const fg_launch shape = {
    .grid = {GROUPS, 1, 1}, .block = {THREADS, 1, 1}, .shared_bytes = 4 * THREADS};

static bench *bench_open(const char *target, const char *body)
{
    bench *self = calloc(1, sizeof *self);
    char source[2048];
    void *code;
    size_t bytes;
    setenv("FUSEGRAPH_SIMULATED_TARGET", target, 1);
    self->driver = target[0] == 'g' ? &fg_hip_driver : &fg_cuda_driver;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &self->context));
    const fg_host *host = fg_context_host(self->context);
    assert_ok(self->driver->open(host, 0, &self->gpu));
    assert_string_equal(self->gpu->target.name, target);
    snprintf(
        source, sizeof source,
        "#define FG_AMD %d\n#define FG_WAVE %d\n#include \"kernels/gpu/device/common.h\"\n"
        "FG_KERNEL(%d) probe(f32 *data)\n"
        "{\nconst int t = threadIdx.x;\nf32 &own = data[blockIdx.x * blockDim.x + t];\n%s\n}\n",
        self->driver == &fg_hip_driver, self->gpu->target.wave, THREADS, body);
    assert_ok(fg_compile(host, &self->gpu->target, source, &code, &bytes));
    assert_ok(self->driver->enter(self->gpu, &self->saved));
    assert_ok(self->driver->module_load(self->gpu, code, &self->module));
    fg_release(host, code);
    assert_ok(self->driver->function_find(self->gpu, self->module, "probe", &self->function));
    assert_ok(self->driver->allocate(self->gpu, sizeof self->data, &self->memory));
    assert_ok(self->driver->upload(self->gpu, self->memory, self->data, sizeof self->data));
    return self;
}

static void bench_close(bench *self)
{
    self->driver->release(self->gpu, self->memory);
    self->driver->module_unload(self->gpu, self->module);
    self->driver->leave(self->gpu, self->saved);
    self->driver->close(self->gpu);
    fg_context_destroy(&self->context);
    free(self);
    assert_int_equal(fg_simulator_live(), 0);
}

static fg_status launch(bench *self, void *stream)
{
    return self->driver->launch(self->gpu, self->function, &shape, &self->memory, stream);
}

static fg_status fetch(bench *self)
{
    return self->driver->download(self->gpu, self->data, self->memory, sizeof self->data);
}

/* Runs a kernel and gives how many of its results are 1, or -1 if the launch failed. */
static int count_ones(const char *target, const char *body)
{
    bench *self = bench_open(target, body);
    assert_ok(launch(self, NULL));
    int count = fetch(self) == FG_OK ? 0 : -1;
    for (int i = 0; i < ELEMENTS && count >= 0; i++)
        count += self->data[i] == 1;
    bench_close(self);
    return count;
}

static void check_streams_and_replay(const char *target, long overlaps)
{
    bench *self = bench_open(target, "own += 1;");
    const fg_driver *driver = self->driver;
    void *stream, *start, *stop;
    fg_replay replay;
    double microseconds;
    long before = fg_simulator_count().overlaps;
    assert_ok(driver->stream_create(self->gpu, &stream));
    const fg_launch overlapping = {
        .grid = {GROUPS, 1, 1}, .block = {THREADS, 1, 1}, .overlaps = true};
    fg_bound_launch launches[3];
    for (int i = 0; i < 3; i++)
        launches[i] = (fg_bound_launch){self->function, i == 1 ? &shape : &overlapping,
                                        &self->memory, i ? &launches[i - 1] : NULL};
    assert_ok(driver->replay_build(self->gpu, launches, 3, &replay));
    assert_int_equal(fg_simulator_count().overlaps - before, overlaps);

    assert_ok(driver->event_create(self->gpu, &start));
    assert_ok(driver->event_create(self->gpu, &stop));
    assert_ok(driver->event_record(self->gpu, start, stream));
    assert_ok(driver->replay_launch(self->gpu, &replay, stream));
    assert_ok(driver->replay_launch(self->gpu, &replay, stream));
    assert_ok(driver->event_record(self->gpu, stop, stream));
    assert_ok(fetch(self));
    assert_true(self->data[0] == 0); /* nothing has waited for the stream */
    assert_ok(driver->event_elapsed(self->gpu, start, stop, &microseconds));
    assert_ok(fetch(self));
    assert_true(self->data[ELEMENTS - 1] == 6 && microseconds > 0);

    driver->event_destroy(self->gpu, start);
    driver->event_destroy(self->gpu, stop);

    /* A replay may be destroyed while it is queued. */
    assert_ok(driver->replay_launch(self->gpu, &replay, stream));
    driver->replay_destroy(self->gpu, &replay);
    assert_ok(driver->stream_wait(self->gpu, stream));
    assert_ok(fetch(self));
    assert_true(self->data[0] == 9);
    driver->stream_destroy(self->gpu, stream);
    bench_close(self);
}

static void streams_and_replay(void **state)
{
    (void)state;
    check_streams_and_replay("gfx90a:sramecc+:xnack-", 0);
    setenv("FUSEGRAPH_SIMULATED_ROCM", "60100000", 1);
    check_streams_and_replay("gfx90a:sramecc+:xnack-", 0);
    unsetenv("FUSEGRAPH_SIMULATED_ROCM");
    check_streams_and_replay("sm_90", 1);
}

static void a_failure_names_its_call(void **state)
{
    (void)state;
    bench *self = bench_open("sm_90", "own += 1;");
    void *handle;
    assert_refused(self->driver->allocate(self->gpu, SIZE_MAX / 2, &handle), FG_ERROR_MEMORY,
                   "cuMemAlloc");
    assert_refused(self->driver->function_find(self->gpu, self->module, "absent", &handle),
                   FG_ERROR_DEVICE, "cuModuleGetFunction");
    fg_simulator_fail_after(1, false);
    assert_ok(launch(self, NULL));
    assert_refused(launch(self, NULL), FG_ERROR_DEVICE, "cuLaunchKernelEx");
    assert_ok(launch(self, NULL));
    assert_refused(fg_cuda_driver.open(self->gpu->host, 1, &(fg_gpu *){0}), FG_ERROR_UNAVAILABLE,
                   "no cuda:1");
    assert_refused(fg_hip_driver.count(&(int){0}), FG_ERROR_UNAVAILABLE, "no device");
    bench_close(self);
}

static void compilers_refuse_with_a_reason(void **state)
{
    (void)state;
    static const char *const unknown[] = {"gfx1250", "gfx1153:xnack+", "sm_20"};
    fg_context *context;
    fg_target target;
    fg_hash identities[2];
    void *code;
    size_t bytes;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    for (int i = 0; i < FG_COUNT(unknown); i++) {
        assert_ok(fg_target_parse(unknown[i], &target));
        assert_refused(fg_compile(fg_context_host(context), &target, "", &code, &bytes),
                       FG_ERROR_UNAVAILABLE, unknown[i]);
    }
    for (int i = 0; i < 2; i++) {
        assert_ok(fg_target_parse(i ? "gfx942:xnack+" : "gfx942", &target));
        assert_ok(fg_compiler_identify(&target, &identities[i]));
    }
    assert_false(fg_hash_equal(identities[0], identities[1]));
    assert_refused(fg_compile(fg_context_host(context), &target,
                              "auto missing = __builtin_amdgcn_mfma_f32_16x16x8bf16;", &code,
                              &bytes),
                   FG_ERROR_COMPILE, "16x16x8bf16");
    fg_context_destroy(&context);
}

static void a_card_gives_its_own_figures_and_comgr_keeps_no_cache(void **state)
{
    (void)state;
    static const char *const settings[][2] = {
        {"FUSEGRAPH_SIMULATED_TARGET", "gfx950"}, {"FUSEGRAPH_SIMULATED_ROCM", "70000000"},
        {"FUSEGRAPH_SIMULATED_DIES", "2"},        {"FUSEGRAPH_SIMULATED_KILOHERTZ", "1200000"},
        {"FUSEGRAPH_SIMULATED_BUS_BITS", "2048"}, {"FUSEGRAPH_SIMULATED_L2_BYTES", "1000"}};
    for (int i = 0; i < FG_COUNT(settings); i++)
        setenv(settings[i][0], settings[i][1], 1);
    fg_context *context;
    fg_device *device;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    assert_ok(fg_device_get(context, "hip", &device));
    assert_string_equal(fg_device_figures(device),
                        "units=256 bytes_rate=2000000 vector_rate=39300000 "
                        "matrix_rate=1258500000 l2_bytes=2000 dies=2");
    fg_context_destroy(&context);
    for (int i = 0; i < FG_COUNT(settings); i++)
        unsetenv(settings[i][0]);
    assert_true(getenv("AMD_COMGR_CACHE") || getenv("AMD_COMGR_CACHE_DIR"));
}

static int loads;

static fg_status load_at_second_try(void)
{
    return ++loads < 2 ? fg_fail(FG_ERROR_UNAVAILABLE, "not there yet") : FG_OK;
}

static void what_was_missing_is_looked_for_again(void **state)
{
    (void)state;
    fg_once loading = {.work = load_at_second_try};
    assert_refused(fg_once_run(&loading), FG_ERROR_UNAVAILABLE, "not there yet");
    assert_ok(fg_once_run(&loading));
    assert_ok(fg_once_run(&loading));
    assert_int_equal(loads, 2);
}

#define EXCHANGE(barrier) \
    "__shared__ f32 posted[128]; posted[t] = 1;" barrier "own = posted[127 - t];"

static void a_missing_barrier_shows(void **state)
{
    (void)state;
    assert_int_equal(count_ones("gfx908", EXCHANGE("__syncthreads();")), ELEMENTS);
    assert_int_equal(count_ones("gfx908", EXCHANGE("")), ELEMENTS / 2);
    assert_int_equal(count_ones("sm_80", "own = dynamic_shared<f32>()[t] * 0 + 1;"), 0);
}

static void waves_have_their_targets_width(void **state)
{
    (void)state;
    const char *body = "own = shuffle(t, 0) == 0;";
    assert_int_equal(count_ones("gfx906", body), GROUPS * 64);
    assert_int_equal(count_ones("gfx1100", body), GROUPS * 32);
}

static void divergence_fails_the_launch(void **state)
{
    (void)state;
    assert_int_equal(
        count_ones("gfx908", "if (t % 2) __syncthreads(); else own = shuffle(own, 0);"), -1);
}

/* Each work-group waits for the one before it, which the scrambled order has often not started. */
static void spin_waits_let_other_groups_in(void **state)
{
    (void)state;
    assert_int_equal(
        count_ones("sm_80", "while (blockIdx.x && !atomicAdd(&own - 128, 0)) {} own = 1;"),
        ELEMENTS);
}

#ifdef SANITIZED
static void assert_stopped(const char *body)
{
    int status;
    bench *self = bench_open("gfx908", body);
    fflush(NULL);
    if (!fork()) {
        close(STDERR_FILENO);
        signal(SIGSEGV, SIG_DFL); /* or cmocka would carry on in the child */
        _exit(launch(self, NULL) != FG_OK || fetch(self) != FG_OK ? 2 : 0);
    }
    assert_true(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) != 0);
    bench_close(self);
}

static void sanitizers_stop_bad_accesses(void **state)
{
    (void)state;
    assert_stopped("own = (&own)[1];");
    assert_stopped("dynamic_shared<f32>()[t + 1] = 0;");
    assert_stopped("__shared__ f32 first[128], second[128]; (+first)[t + 1] = second[t];");
    assert_stopped("own = load_pack<4>(data + 2).at[0];");
    assert_stopped("store_pack(dynamic_shared<f32>() + 1, Pack<f32, 2>{});");
}
#endif

static void end_the_process(int number) { _Exit(number); }

static void a_compiler_does_not_keep_the_signals(void **state)
{
    (void)state;
    struct sigaction host = {.sa_handler = SIG_IGN, .sa_flags = SA_ONSTACK}, before, now;
    sigaction(SIGTERM, &host, &before);
    fg_signal_guard guard;
    fg_signal_guard_start(&guard, (void *)end_the_process);
    signal(SIGTERM, end_the_process);
    do
        sigaction(SIGTERM, NULL, &now);
    while (now.sa_handler != SIG_IGN && !sched_yield());
    signal(SIGTERM, SIG_IGN);
    fg_signal_guard_end(&guard);
    sigaction(SIGTERM, &before, &now);
    assert_int_equal(now.sa_flags & (SA_ONSTACK | SA_RESTART), SA_ONSTACK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_compiler_does_not_keep_the_signals),
        cmocka_unit_test(streams_and_replay),
        cmocka_unit_test(a_failure_names_its_call),
        cmocka_unit_test(compilers_refuse_with_a_reason),
        cmocka_unit_test(a_card_gives_its_own_figures_and_comgr_keeps_no_cache),
        cmocka_unit_test(what_was_missing_is_looked_for_again),
        cmocka_unit_test(a_missing_barrier_shows),
        cmocka_unit_test(waves_have_their_targets_width),
        cmocka_unit_test(divergence_fails_the_launch),
        cmocka_unit_test(spin_waits_let_other_groups_in),
#ifdef SANITIZED
        cmocka_unit_test(sanitizers_stop_bad_accesses),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
