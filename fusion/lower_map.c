/* Regions with no anchor, and the body that every other has. */
#include <string.h>

#include "fusion/fold.h"
#include "fusion/lower_family.h"

fg_status fg_lower_body(fg_lowering *lowering, fg_region region, int reserved, bool zero_anchor,
                        fg_body *body)
{
    fg_body_build(lowering->layouts, region, reserved, zero_anchor, body);
    return fg_body_fold(lowering->layouts, reserved, true, body);
}

fg_status fg_lower_whole(fg_lowering *lowering, fg_region region, fg_anchor anchor, int reserved,
                         fg_draft_part *part)
{
    fg_body body;
    FG_TRY(fg_lower_body(lowering, region, reserved, false, &body));
    const fg_frame frame = fg_frame_whole(body.rank, body.shape);
    fg_part_start(part, anchor, body.rank, &body, reserved, &frame);
    return FG_OK;
}

static fg_map map_kind(const fg_graph *graph, fg_region region)
{
    for (int i = 0; i < region.count; i++) {
        const fg_node *node = &graph->nodes[region.nodes[i]];
        if (!strcmp(node->info.op, "batchnorm"))
            return node->settings.function.per_activation ? FG_MAP_BATCHNORM_PER_ACTIVATION
                                                          : FG_MAP_BATCHNORM_SPATIAL;
    }
    return FG_MAP_ELEMENTWISE;
}

fg_status fg_lower_map(fg_lowering *lowering, fg_region region, fg_parts *parts)
{
    fg_body body;
    FG_TRY(fg_lower_body(lowering, region, 0, true, &body));
    fg_frame frame = fg_frame_whole(body.rank, body.shape);
    fg_draft_part part;
    fg_part_start(&part, FG_ANCHOR_MAP, body.rank, &body, 0, &frame);
    part.problem.map = map_kind(lowering->layouts->graph, region);
    return fg_part_finish(lowering, &part, parts);
}
