/* Reductions and norms. */
#include "fusion/fold.h"
#include "fusion/lower_family.h"
#include "ops/lines.h"

fg_family_lowering fg_lower_lines;

fg_status fg_lower_lines(fg_lowering *lowering, fg_region region, const fg_node *node,
                         fg_parts *parts)
{
    const fg_line_settings *settings = &node->settings.line;
    assert(!settings->groups);
    if (!fg_tensor_count(fg_node_operand(lowering->layouts->graph, node, 0)))
        return fg_lower_map(lowering, region, parts);
    fg_body body;
    fg_body_build(lowering->layouts, region, 0, false, &body);
    /* Folding could join a pair, or multiply x before its mean is taken away. A GPU loads a norm's
     * scales anew for each line, and in f32 they would be twice the bytes of a 16-bit x. */
    if (fg_line_statistic(node) != FG_STATISTIC_PAIRS)
        FG_TRY(fg_body_fold(lowering->layouts, 0, !lowering->layouts->gpu, &body));
    fg_frame frame = fg_frame_whole(body.rank, body.shape);
    fg_draft_part part;
    fg_part_start(&part, FG_ANCHOR_LINES, body.rank, &body, 0, &frame);
    fg_lines *lines = &part.problem.lines;
    lines->kind = fg_line_kind_of(node);
    lines->axes = settings->axes;
    lines->statistic = fg_line_statistic(node);
    lines->spread = fg_line_spread(node);
    lines->last = settings->last;
    lines->epsilon = (float)settings->epsilon;
    return fg_part_finish(lowering, &part, parts);
}
