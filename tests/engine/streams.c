/* Independent branches on a GPU run side by side, and never in one another's memory. */
#include "base/random.h"
#include "engine/plan.h"
#include "tests/rewrite/rewriting.h"
#include "tests/simulator/simulator.h"

enum { MOST_STEPS = 128 };

/* Chains that start at earlier values, and are then joined. `link` takes an operand's number. */
static const char *branches(fg_arena *arena, uint64_t seed, const char *operands, const char *link)
{
    fg_text text = {arena};
    fg_text_add(&text, "%s\nnodes:\n", operands);
    int count = 1, ends[6];
    for (int i = 0; i < 6; i++) {
        ends[i] = (int)fg_random_below(&seed, count);
        for (int64_t length = 1 + fg_random_below(&seed, 9); length--; ends[i] = count++)
            fg_text_add(&text, "- {%s, in: [t%d, k%d], out: t%d, fuse: false}\n", link, ends[i],
                        i % 2, count);
    }
    fg_text_add(&text,
                "- {op: concat, in: [t%d, t%d, t%d], out: c}\n- {op: neg, in: c, out: y}\n"
                "- {op: sub, in: [t%d, t%d], out: z}\noutputs: [y, z, t%d]",
                ends[0], ends[1], ends[2], ends[3], ends[4], ends[5]);
    return text.data;
}

static void branches_are_right_in_any_order(void **state)
{
    (void)state;
    require_simulator();
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_arena arena = {fg_context_host(context)};
    for (int seed = 0; seed < 8; seed++) {
        long before = fg_simulator_count().overtakes;
        check_whole_plan(seed % 2 ? "sm_90" : "gfx942",
                         branches(&arena, (uint64_t)seed,
                                  "inputs: {t0: {shape: [1, 64]}, k0: {shape: [1, 64]}, "
                                  "k1: {shape: [1, 64]}}",
                                  "op: sub"));
        assert_true(fg_simulator_count().overtakes > before);
    }
    fg_arena_release(&arena);
    fg_context_destroy(&context);
}

typedef struct span {
    int storage; /* -1 for scratch */
    int64_t start, end;
} span;

static int list_spans(const fg_schedule *schedule, const fg_step *step, span *spans)
{
    int count = 0;
    if (step->scratch_bytes)
        spans[count++] =
            (span){-1, step->scratch_offset, step->scratch_offset + step->scratch_bytes};
    for (const fg_part *part = step->parts.list; part < step->parts.list + step->parts.count;
         part++)
        for (int slot = 0; slot < part->problem->slot_count; slot++) {
            const fg_storage *own = &schedule->layouts.storages[part->places[slot].storage];
            if (own->kind == FG_STORAGE_WORKSPACE)
                spans[count++] =
                    (span){part->places[slot].storage, own->offset, own->offset + own->bytes};
        }
    return count;
}

/* Gives the pairs of steps that may run together and both have scratch. */
static int assert_apart(const fg_schedule *schedule)
{
    bool waits[MOST_STEPS][MOST_STEPS] = {0};
    int pairs = 0;
    assert_true(schedule->step_count <= MOST_STEPS);
    for (int later = 0; later < schedule->step_count; later++) {
        const fg_step *step = &schedule->steps[later];
        for (int stream = 0; stream < FG_MAX_STREAMS; stream++)
            for (int i = 0, followed = step->follows[stream] - 1; i <= followed; i++)
                waits[later][i] |= i == followed || waits[followed][i];
        span own[64], other[64];
        for (int earlier = 0, count = list_spans(schedule, step, own); earlier < later; earlier++) {
            if (waits[later][earlier])
                continue;
            pairs += step->scratch_bytes && schedule->steps[earlier].scratch_bytes;
            for (int j = list_spans(schedule, &schedule->steps[earlier], other); j--;)
                for (int i = 0; i < count; i++)
                    assert_true((own[i].storage >= 0 && own[i].storage == other[j].storage) ||
                                own[i].end <= other[j].start || other[j].end <= own[i].start);
        }
    }
    return pairs;
}

static int streams_used(const fg_plan *plan)
{
    unsigned streams = 0;
    for (int i = 0; i < plan->schedule.step_count; i++)
        streams |= 1u << plan->schedule.steps[i].stream;
    return __builtin_popcount(streams);
}

#define IMAGE(batch)                                                                         \
    "inputs: {t0: {shape: [" #batch ", 64, 8, 8], dtype: f16}, k0: {shape: [64, 64, 3, 3], " \
    "dtype: f16}, k1: {shape: [64, 64, 3, 3], dtype: f16}}"

static void only_small_steps_share_the_device_and_no_memory(void **state)
{
    (void)state;
    fg_context *context;
    assert_ok(fg_context_create(FG_CONTEXT_OPTIONS(.threads = 1), &context));
    fg_arena arena = {fg_context_host(context)};
    for (uint64_t seed = 0; seed < 12; seed++) {
        const char *text = branches(&arena, seed, IMAGE(1), "op: conv, pad: 1");
        fg_plan *plan = plan_graph(
            context, FG_PLAN_OPTIONS(.target = "sm_90", .solver = "gpu_gemm_tiled"), text);
        assert_true(streams_used(plan) > 1 && assert_apart(&plan->schedule) > 0);
        size_t limit = fg_plan_workspace_bytes(plan) - 1;
        fg_plan_destroy(&plan);

        plan = plan_graph(context,
                          FG_PLAN_OPTIONS(.target = "sm_90", .solver = "gpu_gemm_tiled",
                                          .limit_workspace = true, .workspace_limit = limit),
                          text);
        assert_true(streams_used(plan) == 1 && !assert_apart(&plan->schedule));
        fg_plan_destroy(&plan);
    }
    fg_plan *plan = plan_graph(context, FG_PLAN_OPTIONS(.target = "sm_90"),
                               branches(&arena, 0, IMAGE(16384), "op: conv, pad: 1"));
    assert_int_equal(streams_used(plan), 1);
    fg_plan_destroy(&plan);
    fg_arena_release(&arena);
    fg_context_destroy(&context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branches_are_right_in_any_order),
        cmocka_unit_test(only_small_steps_share_the_device_and_no_memory)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
