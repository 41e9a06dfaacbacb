/* The matrix product, by NumPy's rules. */
#include <inttypes.h>

#include "base/integer.h"
#include "ops/op.h"

static fg_status infer_type(const fg_inference *inference)
{
    const fg_tensor *a = inference->x, *b = fg_operand_at(inference, 1);
    if (a->dtype == FG_BOOL)
        return fg_invalid("'%s' is bool but must be a number; add a cast", a->name);
    if (!fg_is_byte(a->dtype) || !fg_is_byte(b->dtype))
        return fg_need_like_types(inference);
    inference->result->dtype = FG_I32;
    return FG_OK;
}

/* Lays an operand's batch axes along the last of the result's `batch_rank`. */
static fg_status use_batch(const fg_inference *inference, int operand, int batch_rank, fg_role role)
{
    const fg_tensor *a = inference->x, *b = fg_operand_at(inference, 1), *own = operand ? b : a;
    int first = batch_rank - (own->rank - 2);
    fg_use *use = fg_use_whole(inference, operand, role);
    for (int axis = 0; axis < own->rank - 2; axis++) {
        int64_t *size = &inference->result->shape[first + axis];
        if (*size != own->shape[axis] && *size != 1 && own->shape[axis] != 1)
            return fg_invalid("the batch axes of '%s' of shape %s and '%s' of shape %s do not "
                              "broadcast",
                              a->name, FG_SHAPE(a), b->name, FG_SHAPE(b));
        *size = *size == 1 ? own->shape[axis] : *size;
        use->axis[axis] = (int8_t)(first + axis);
    }
    return FG_OK;
}

/* An operand that is a matrix gives the result its next axis. */
static void use_matrix(const fg_inference *inference, int operand, int summed, int kept)
{
    const fg_tensor *own = fg_operand_at(inference, operand);
    fg_tensor *result = inference->result;
    fg_use *use = &inference->node->uses[operand];
    use->summed = (uint16_t)(1u << summed);
    if (own->rank == 1)
        return;
    use->axis[kept] = (int8_t)result->rank;
    result->shape[result->rank++] = own->shape[kept];
}

static bool is_constant(const fg_inference *inference, int operand)
{
    return inference->graph->values[inference->node->in[operand]].source == FG_FROM_CONSTANT;
}

static fg_status infer_matmul(const fg_inference *inference)
{
    const fg_tensor *a = inference->x, *b = fg_operand_at(inference, 1);
    FG_TRY(fg_need_rank(a, 1, FG_MAX_RANK));
    FG_TRY(fg_need_rank(b, 1, FG_MAX_RANK));
    FG_TRY(infer_type(inference));
    const int summed[2] = {a->rank - 1, b->rank > 1 ? b->rank - 2 : 0};
    if (a->shape[summed[0]] != b->shape[summed[1]])
        return fg_invalid("'%s' of shape %s has rows of %" PRId64 ", but '%s' of shape %s has "
                          "columns of %" PRId64,
                          a->name, FG_SHAPE(a), a->shape[summed[0]], b->name, FG_SHAPE(b),
                          b->shape[summed[1]]);
    fg_tensor *result = inference->result;
    int batch_rank = result->rank = (int)fg_max(fg_max(a->rank, b->rank) - 2, 0);
    for (int axis = 0; axis < FG_MAX_RANK; axis++)
        result->shape[axis] = axis < batch_rank;
    int weights = !(is_constant(inference, 0) && !is_constant(inference, 1));
    for (int side = 0; side < 2; side++)
        FG_TRY(use_batch(inference, side, batch_rank,
                         side == weights ? FG_ROLE_FILTER : FG_ROLE_DATA));
    use_matrix(inference, 0, summed[0], a->rank - 2);
    use_matrix(inference, 1, summed[1], b->rank - 1);

    fg_node *node = inference->node;
    node->settings.conv.groups = 1;
    node->terms = (double)a->shape[summed[0]];
    node->uses[!weights].inner = summed[!weights];
    node->inner = weights || a->rank == 1 ? result->rank - 1 : batch_rank;
    return FG_OK;
}

const fg_op fg_matmul_ops[] = {{"matmul", FG_FAMILY_LINEAR, FG_FORWARD, 2, 2, infer_matmul},
                               {NULL}};
