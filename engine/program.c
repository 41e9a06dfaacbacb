#include "engine/program.h"

#include <string.h>

#include "base/integer.h"
#include "fusion/fold.h"

enum { ALIGNMENT = 256, PARAMETER_ALIGNMENT = 64 };

const fg_tensor *fg_missing_constant(const fg_schedule *schedule)
{
    const fg_graph *graph = schedule->layouts.graph;
    for (const fg_value *value = graph->values; value < graph->values + graph->value_count;
         value++) {
        if (value->source != FG_FROM_CONSTANT || value->tensor.data ||
            !fg_tensor_count(&value->tensor))
            continue;
        for (int i = 0; i < value->reader_count; i++)
            if (schedule->layouts.live[value->readers[i]])
                return &value->tensor;
    }
    return NULL;
}

static char *address_of(const fg_program *program, const fg_call *call,
                        const fg_addresses *addresses, fg_buffer buffer)
{
    /* As integers, since a launch may name a buffer that it never touches and that has no memory.
     */
    uintptr_t base;
    if (buffer.space == FG_SPACE_SLOT) {
        /* A chain's slots go on through its later parts. */
        fg_place place = call->part[buffer.slot / FG_MAX_SLOTS].places[buffer.slot % FG_MAX_SLOTS];
        base = (uintptr_t)addresses->storages[place.storage] + (uintptr_t)place.offset;
    } else if (buffer.space == FG_SPACE_SCRATCH) {
        base = (uintptr_t)addresses->workspace + (uintptr_t)call->step->scratch_offset;
    } else if (buffer.space == FG_SPACE_PACKED) {
        base = (uintptr_t)program->memory + (uintptr_t)call->packed_offset;
    } else {
        base = (uintptr_t)addresses->state + (uintptr_t)call->state_offset;
    }
    return (char *)(base + (uintptr_t)buffer.offset);
}

fg_status fg_call_bind(const fg_program *program, const fg_call *call,
                       const fg_addresses *addresses)
{
    const fg_launch *launch = call->launch;
    char *parameters = addresses->parameters + call->parameter_offset;
    memcpy(parameters, launch->parameters, launch->parameter_bytes);
    for (int i = 0; i < launch->pointer_count; i++) {
        char *address = address_of(program, call, addresses, launch->pointers[i].buffer);
        memcpy(parameters + launch->pointers[i].at, &address, sizeof address);
    }
    fg_gpu *gpu = program->device->gpu;
    for (int i = 0; gpu && i < launch->map_count; i++) {
        const fg_tensor_map *map = &launch->maps[i];
        FG_TRY(gpu->driver->map_encode(gpu, map, address_of(program, call, addresses, map->buffer),
                                       parameters + map->at));
    }
    return FG_OK;
}

fg_status fg_call_run(const fg_program *program, const fg_call *call, const fg_addresses *addresses,
                      void *stream)
{
    char *parameters = addresses->parameters + call->parameter_offset;
    fg_gpu *gpu = program->device->gpu;
    if (gpu)
        return gpu->driver->launch(gpu, call->function, call->launch, parameters, stream);
    fg_parallel(program->device->host, call->launch->items, call->launch->work, parameters);
    return FG_OK;
}

typedef struct loader {
    fg_program *program;
    fg_code *code;
    fg_arena scratch;
    fg_call *once; /* the calls that run now */
    int once_count;
    int64_t memory_bytes, once_parameter_bytes;
    int64_t *offsets; /* in `memory` plus 1, for each constant storage that a part reads */
} loader;

static int64_t reserve(int64_t *total, int64_t bytes, int64_t alignment)
{
    int64_t offset = *total;
    *total += fg_round_up(bytes, alignment);
    return offset;
}

static void reserve_constants(loader *self, const fg_part *part)
{
    const fg_layouts *layouts = &self->program->schedule->layouts;
    for (int slot = 0; slot < part->problem->slot_count; slot++) {
        int index = part->places[slot].storage;
        const fg_storage *storage = &layouts->storages[index];
        if (!part->problem->slots[slot].constant || self->offsets[index])
            continue;
        /* The CPU reads the graph's own copy. */
        if (storage->kind == FG_STORAGE_CONSTANT && !self->program->device->gpu)
            self->program->constants[index] = (char *)layouts->graph->values[index].tensor.data;
        else
            self->offsets[index] = 1 + reserve(&self->memory_bytes, storage->bytes, ALIGNMENT);
    }
}

static fg_status list_calls(loader *self, const fg_step *step, fg_arena *arena)
{
    fg_program *program = self->program;
    fg_call call = {.step = step};
    for (int part = 0; part < step->parts.count; part++)
        reserve_constants(self, &step->parts.list[part]);
    for (fg_walk walk = {step}; fg_walk_next(&walk);) {
        const fg_recipe *recipe = &step->solution.recipes[walk.part];
        if (walk.launch == recipe->first) {
            call.part = &step->parts.list[walk.part];
            call.packed_offset = reserve(&self->memory_bytes, recipe->packed_bytes, ALIGNMENT);
            call.state_offset = reserve(&program->state_bytes, recipe->state_bytes, ALIGNMENT);
        }
        bool once = walk.launch->once;
        call.launch = walk.launch;
        call.parameter_offset =
            reserve(once ? &self->once_parameter_bytes : &program->parameter_bytes,
                    (int64_t)walk.launch->parameter_bytes, PARAMETER_ALIGNMENT);
        if (program->device->gpu)
            FG_TRY(fg_code_load(self->code, program->device->gpu, walk.launch, &call.function));
        fg_call *added = once ? FG_APPEND(&self->scratch, self->once, self->once_count)
                              : FG_APPEND(arena, program->calls, program->call_count);
        if (!added)
            return fg_out_of_memory();
        *added = call;
    }
    return FG_OK;
}

static fg_status upload_constants(loader *self)
{
    fg_program *program = self->program;
    const fg_layouts *layouts = &program->schedule->layouts;
    for (int index = 0; index < layouts->storage_count; index++) {
        if (!self->offsets[index])
            continue;
        const fg_storage *storage = &layouts->storages[index];
        const void *data;
        if (storage->kind == FG_STORAGE_FOLDED) {
            float *folded = fg_arena_allocate(&self->scratch, (size_t)storage->bytes, 1);
            if (!folded)
                return fg_out_of_memory();
            fg_fold_compute(storage->fold, layouts->graph, folded);
            data = folded;
        } else {
            data = layouts->graph->values[index].tensor.data;
        }
        program->constants[index] = program->memory + self->offsets[index] - 1;
        FG_TRY(fg_device_upload(program->device, program->constants[index], data,
                                (size_t)storage->bytes));
    }
    return FG_OK;
}

static fg_status run_once_calls(loader *self)
{
    const fg_program *program = self->program;
    fg_gpu *gpu = program->device->gpu;
    if (!self->once_count)
        return FG_OK;
    fg_addresses addresses = {
        .storages = program->constants,
        .parameters = fg_allocate(program->device->host, (size_t)self->once_parameter_bytes)};
    if (!addresses.parameters)
        return fg_out_of_memory();
    void *stream = NULL;
    fg_status status = gpu ? gpu->driver->stream_create(gpu, &stream) : FG_OK;
    for (int i = 0; status == FG_OK && i < self->once_count; i++) {
        /* Packed buffers are read ahead of wait_for_earlier_launch(), so these must not overlap. */
        fg_launch alone = *self->once[i].launch;
        alone.overlaps = false;
        fg_call call = self->once[i];
        call.launch = &alone;
        status = fg_call_bind(program, &call, &addresses);
        if (status == FG_OK)
            status = fg_call_run(program, &call, &addresses, stream);
    }
    if (status == FG_OK)
        status = fg_device_wait(program->device, stream);
    if (gpu && stream)
        gpu->driver->stream_destroy(gpu, stream);
    fg_release(program->device->host, addresses.parameters);
    return status;
}

static fg_status load(loader *self, fg_arena *arena)
{
    fg_program *program = self->program;
    const fg_schedule *schedule = program->schedule;
    program->constants = FG_NEW(arena, char *, schedule->layouts.storage_count);
    self->offsets = FG_NEW(&self->scratch, int64_t, schedule->layouts.storage_count);
    if (!program->constants || !self->offsets)
        return fg_out_of_memory();
    for (int i = 0; i < schedule->step_count; i++)
        FG_TRY(list_calls(self, &schedule->steps[i], arena));
    if (self->memory_bytes)
        FG_TRY(fg_device_allocate(program->device, (size_t)self->memory_bytes,
                                  (void **)&program->memory));
    FG_TRY(upload_constants(self));
    return run_once_calls(self);
}

fg_status fg_program_load(fg_program *program, fg_device *device, const fg_schedule *schedule,
                          fg_code *code, fg_arena *arena)
{
    *program = (fg_program){device, schedule};
    intptr_t saved;
    FG_TRY(fg_device_enter(device, &saved));
    loader self = {program, code, {device->host}};
    fg_status status = load(&self, arena);
    fg_arena_release(&self.scratch);
    fg_device_leave(device, saved);
    return status;
}

void fg_program_release(fg_program *program)
{
    fg_device_release(program->device, program->memory);
    program->memory = NULL;
}
