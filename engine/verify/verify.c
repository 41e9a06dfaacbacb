#include "engine/verify/verify.h"

#include "engine/verify/testbed.h"
#include "kernels/cpu/stamp.h"

/* All that a verdict depends on: the nodes' meaning, the problems, and what would run. */
static fg_hash verdict_key(const fg_verifier *self, const fg_schedule *schedule,
                           const fg_step *step)
{
    const fg_plan_options *options = &schedule->request.options;
    fg_hash key = fg_hash_text(step->parts.key, step->solution.solver->name);
    key = fg_hash_text(fg_hash_text(key, FG_VERSION), self->device->info.product);
    key = fg_hash_integer(fg_hash_integer(key, options->math), options->verification);
    key = fg_hash_bytes(key, step->solution.configs, step->parts.count * sizeof(fg_config));
    for (int i = 0; i < step->region.count; i++) {
        const fg_node *node = &schedule->layouts.graph->nodes[step->region.nodes[i]];
        key =
            fg_hash_bytes(fg_hash_text(key, node->info.op), &node->settings, sizeof node->settings);
    }
    if (!self->device->gpu) {
        const fg_target *target = &self->device->target;
        const int64_t machine[] = {target->cpu_features, target->units, target->l1_bytes,
                                   target->l2_bytes, schedule->request.scratch_limit};
        return fg_hash_bytes(fg_hash_text(key, fg_cpu_stamp), machine, sizeof machine);
    }
    for (fg_walk walk = {step}; fg_walk_next(&walk);) {
        const fg_launch *launch = walk.launch;
        const fg_kernel_info *kernel = &fg_code_find(self->code, launch)->info;
        key = fg_hash_bytes(key, kernel->code, kernel->code_bytes);
        key = fg_hash_bytes(key, launch->parameters, launch->parameter_bytes);
        key = fg_hash_bytes(key, launch->grid, sizeof launch->grid);
    }
    return key;
}

static bool passed_before(const fg_verifier *self, fg_hash key)
{
    size_t bytes;
    return fg_records_find(self->code->saved, key) ||
           fg_cache_get(self->code->context->cache, key, self->arena, &bytes);
}

static fg_status verify_in(fg_testbed *testbed, bool sampled)
{
    fg_schedule schedule;
    FG_TRY(fg_testbed_schedule(testbed, NULL, &schedule));
    FG_TRY(fg_code_add(testbed->code, &schedule));
    FG_TRY(fg_code_compile(testbed->code));
    return fg_testbed_verify(testbed, &schedule, sampled);
}

static fg_status verify(fg_verifier *self, const fg_schedule *schedule, const fg_step *step)
{
    bool sampled = schedule->request.options.verification == FG_VERIFY_SAMPLED;
    fg_testbed testbed;
    fg_status status = fg_testbed_open(&testbed, self->device, self->code, schedule, step, sampled,
                                       &self->mirrors);
    if (status == FG_OK)
        status = verify_in(&testbed, sampled);
    fg_testbed_close(&testbed);
    return status;
}

fg_status fg_verify_step(fg_verifier *self, const fg_schedule *schedule, const fg_step *step,
                         const char **failure)
{
    fg_verdict verdict = {verdict_key(self, schedule, step), step->solution.solver->name};
    int known = fg_table_find(&self->index, verdict.key);
    if (known >= 0) {
        *failure = self->verdicts[known].failure;
        return FG_OK;
    }
    verdict.fresh = !passed_before(self, verdict.key);
    fg_status status = verdict.fresh ? verify(self, schedule, step) : FG_OK;
    if (status == FG_ERROR_VERIFY || status == FG_ERROR_COMPILE) {
        verdict.failure = fg_arena_format(self->arena, "failed verification: %s", fg_last_error());
        status = verdict.failure ? FG_OK : fg_out_of_memory();
    }
    FG_TRY(status);
    fg_verdict *added = FG_APPEND(self->arena, self->verdicts, self->count);
    if (!added || !fg_table_set(&self->index, self->arena, verdict.key, self->count - 1))
        return fg_out_of_memory();
    *added = verdict;
    *failure = verdict.failure;
    return FG_OK;
}

fg_status fg_verifier_keep(const fg_verifier *self)
{
    fg_record *records = FG_NEW(self->arena, fg_record, self->count);
    if (!records)
        return fg_out_of_memory();
    int count = 0;
    for (int i = 0; i < self->count; i++) {
        const fg_verdict *verdict = &self->verdicts[i];
        if (verdict->fresh && !verdict->failure)
            records[count++] = (fg_record){
                verdict->key, NULL, 0, "verdict", self->device->target.name, verdict->solver};
    }
    fg_cache_put(self->code->context->cache, records, count);
    return FG_OK;
}
