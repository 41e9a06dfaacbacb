/* Where each value lies: its order in memory, and the storage that holds it. */
#pragma once

#include "fusion/region.h"
#include "kernels/target.h"

typedef enum fg_storage_kind {
    FG_STORAGE_WORKSPACE,
    FG_STORAGE_BOUND,    /* a graph input or output */
    FG_STORAGE_CONSTANT, /* a graph constant */
    FG_STORAGE_FOLDED,   /* computed from constants when the plan is built */
    FG_STORAGE_COMPUTED, /* a result of a step that runs once, when the plan is built */
    FG_STORAGE_NONE      /* carried inside a chain's kernels */
} fg_storage_kind;

typedef struct fg_storage {
    fg_storage_kind kind;
    int64_t bytes;
    const struct fg_fold *fold;
    int64_t offset; /* in the workspace, once memory is assigned */
} fg_storage;

typedef struct fg_place {
    int storage;
    int64_t offset; /* in bytes */
} fg_place;

typedef struct fg_placed {
    fg_tensor tensor;
    fg_place place;
} fg_placed;

/* Storage i, for i below the graph's value count, is value i's own; later ones are added while
 * lowering. A value lies in another's storage when it is a view, or is written straight
 * into a concat's result or into an output that is a view of it. Storage that no step uses gets no
 * memory. */
typedef struct fg_layouts {
    const fg_graph *graph;
    fg_arena *arena;
    fg_placed *values;
    fg_storage *storages;
    int storage_count;
    bool gpu; /* they were chosen for one */
} fg_layouts;

fg_status fg_layouts_choose(const fg_graph *graph, const fg_target *target, fg_arena *arena,
                            fg_layouts *layouts);

fg_status fg_layouts_add_storage(fg_layouts *layouts, fg_storage storage, fg_place *place);
bool fg_layouts_is_constant(const fg_layouts *layouts, fg_place place);
/* Whether a value that the region makes is a graph output or is read from outside it. */
bool fg_layouts_escapes(const fg_layouts *layouts, fg_region region, int value);

/* A view node's result where its operand lies; false if no strides give it. */
bool fg_placed_view(const fg_node *node, const fg_placed *x, fg_placed *result);
/* The part of a concat's result that starts at `start` along its axis and has `operand`'s shape. */
fg_placed fg_concat_slice(const fg_layouts *layouts, const fg_node *node, int operand,
                          int64_t start);
