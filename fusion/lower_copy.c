/* reshape and concat, which copy whatever the layouts could not leave in place. */
#include "fusion/lower_family.h"

static bool same_place(const fg_placed *a, const fg_placed *b)
{
    return a->place.storage == b->place.storage && a->place.offset == b->place.offset;
}

static fg_status add_copy(fg_lowering *lowering, const fg_placed *from, const fg_placed *to,
                          fg_parts *parts)
{
    if (!fg_tensor_count(&to->tensor) || same_place(from, to))
        return FG_OK;
    fg_body body = {.slot_count = 2};
    int value = fg_expr_add(&body.after, (fg_instruction){FG_LOAD, from->tensor.dtype});
    fg_expr_add(&body.after, (fg_instruction){FG_STORE, to->tensor.dtype, {value}, .slot = 1});
    fg_frame frame = fg_frame_whole(to->tensor.rank, to->tensor.shape);
    fg_draft_part part;
    fg_part_start(&part, FG_ANCHOR_MAP, frame.rank, &body, 2, &frame);
    fg_part_bind(&part, 0, from, &frame);
    fg_part_bind(&part, 1, to, &frame);
    return fg_part_finish(lowering, &part, parts);
}

/* Packed memory at `place`, with the shape and type of `like`. */
static fg_placed packed_like(const fg_placed *like, fg_place place)
{
    fg_placed packed = {like->tensor, place};
    fg_tensor_set_layout(&packed.tensor, FG_CHANNELS_FIRST);
    return packed;
}

fg_status fg_lower_stage(fg_lowering *lowering, fg_placed *placed, fg_dtype dtype, fg_parts *parts)
{
    fg_placed staged = packed_like(placed, placed->place);
    staged.tensor.dtype = dtype;
    fg_storage storage = {FG_STORAGE_WORKSPACE, (int64_t)fg_tensor_bytes(&staged.tensor)};
    FG_TRY(fg_layouts_add_storage(lowering->layouts, storage, &staged.place));
    FG_TRY(add_copy(lowering, placed, &staged, parts));
    *placed = staged;
    return FG_OK;
}

fg_status fg_lower_reshape(fg_lowering *lowering, const fg_node *node, fg_parts *parts)
{
    fg_placed from = lowering->layouts->values[node->in[0]];
    fg_placed to = lowering->layouts->values[node->out[0]];
    /* Only a packed side can take on the other's shape. */
    if (fg_tensor_has_layout(&to.tensor, FG_CHANNELS_FIRST)) {
        to = packed_like(&from, to.place);
    } else {
        if (!fg_tensor_has_layout(&from.tensor, FG_CHANNELS_FIRST))
            FG_TRY(fg_lower_stage(lowering, &from, from.tensor.dtype, parts));
        from = packed_like(&to, from.place);
    }
    return add_copy(lowering, &from, &to, parts);
}

fg_status fg_lower_concat(fg_lowering *lowering, const fg_node *node, fg_parts *parts)
{
    int64_t start = 0;
    for (int i = 0; i < node->in_count; i++) {
        fg_placed slice = fg_concat_slice(lowering->layouts, node, i, start);
        slice.tensor.dtype = lowering->layouts->values[node->out[0]].tensor.dtype;
        FG_TRY(add_copy(lowering, &lowering->layouts->values[node->in[i]], &slice, parts));
        start += slice.tensor.shape[node->settings.axis];
    }
    return FG_OK;
}
