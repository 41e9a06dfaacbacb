#include "ops/op.h"

#include <math.h>

#include "base/integer.h"
#include "ops/nearest.h"

static const fg_op *const families[] = {fg_conv_ops, fg_elementwise_ops, fg_pool_ops, fg_scan_ops,
                                        fg_shape_ops};

fg_status fg_op_find(const char *name, const fg_op **op)
{
    for (int family = 0; family < FG_COUNT(families); family++)
        for (*op = families[family]; (*op)->name; ++*op)
            if (fg_same_word(name, (*op)->name))
                return FG_OK;
    const char *nearest = families[0]->name;
    for (int family = 0; family < FG_COUNT(families); family++)
        for (const fg_op *known = families[family]; known->name; known++)
            nearest = fg_nearest(name, FG_NAMES(nearest, known->name));
    return fg_invalid("unknown op '%.100s'; the nearest is '%s'", name, nearest);
}

static const fg_rule *find_rule(const fg_op *op, const char *name)
{
    for (const fg_rule *const *rule = op->rules; *rule; rule++)
        if (fg_same_word(name, (*rule)->name))
            return *rule;
    return NULL;
}

static const fg_attribute *find_attribute(const fg_attribute *attributes, const char *name)
{
    for (; attributes && attributes->name; attributes++)
        if (fg_same_word(name, attributes->name))
            return attributes;
    return NULL;
}

static fg_status refuse_attribute(const fg_op *op, const char *name)
{
    const char *names[FG_MAX_RULES + 1] = {NULL};
    for (int i = 0; op->rules[i]; i++)
        names[i] = op->rules[i]->name;
    if (!names[0])
        return fg_invalid("unknown attribute '%.100s'; %s has none", name, op->name);
    return fg_invalid("unknown attribute '%.100s'; the nearest is '%s'", name,
                      fg_nearest(name, names));
}

static fg_status check_word(const fg_rule *rule, const fg_attribute *given)
{
    if (!given->word)
        return fg_invalid("%s takes a word such as '%s', not a number", rule->name, rule->words[0]);
    if (fg_find_word(given->word, rule->words) < 0)
        return fg_invalid("unknown %s '%.100s'; the nearest is '%s'", rule->name, given->word,
                          fg_nearest(given->word, rule->words));
    return FG_OK;
}

static fg_status check_numbers(const fg_rule *rule, const fg_attribute *given)
{
    static const char *const wanted[] = {[FG_RULE_REAL] = "a number",
                                         [FG_RULE_WHOLE] = "a whole number",
                                         [FG_RULE_LIST] = "whole numbers",
                                         [FG_RULE_FLAG] = "true or false"};
    const char *name = rule->name, *kind = wanted[rule->kind];
    if (given->word)
        return fg_invalid("%s takes %s, not '%.100s'", name, kind, given->word);
    if (given->count < 0 || given->count > FG_MAX_RANK ||
        (given->count != 1 && rule->kind != FG_RULE_LIST))
        return fg_invalid("%s takes %s, not a list of %d", name, kind, given->count);
    for (int i = 0; i < given->count; i++) {
        double number = given->numbers[i];
        if (rule->kind == FG_RULE_FLAG) {
            if (number != 0 && number != 1)
                return fg_invalid("%s takes %s, not %.15g", name, kind, number);
        } else if (!(number >= rule->least && number <= rule->most) ||
                   (rule->kind != FG_RULE_REAL && number != floor(number))) {
            return fg_invalid("%s takes %s from %.15g to %.15g, not %.15g", name, kind, rule->least,
                              rule->most, number);
        }
    }
    return FG_OK;
}

fg_status fg_rule_check(const fg_rule *rule, const fg_attribute *given)
{
    return rule->kind == FG_RULE_WORD ? check_word(rule, given) : check_numbers(rule, given);
}

fg_status fg_op_check_attributes(const fg_op *op, const fg_attribute *attributes, int *count)
{
    for (*count = 0; attributes && attributes[*count].name; ++*count) {
        const fg_attribute *given = &attributes[*count];
        const fg_rule *rule = find_rule(op, given->name);
        if (!rule)
            return refuse_attribute(op, given->name);
        if (find_attribute(attributes, given->name) != given)
            return fg_invalid("%s is given twice", rule->name);
        FG_TRY(fg_rule_check(rule, given));
    }
    for (const fg_rule *const *rule = op->rules; *rule; rule++)
        if ((*rule)->required && !find_attribute(attributes, (*rule)->name))
            return fg_invalid("the attribute '%s' is missing", (*rule)->name);
    return FG_OK;
}

const fg_attribute *fg_node_attribute(const fg_node *node, const char *name)
{
    return find_attribute(node->attributes, name);
}

double fg_node_number(const fg_node *node, const char *name)
{
    const fg_rule *rule = find_rule(node->op, name);
    const fg_attribute *given = fg_node_attribute(node, name);
    if (!rule || !given)
        return rule ? rule->fallback : 0;
    return given->word ? fg_find_word(given->word, rule->words) : given->numbers[0];
}

fg_status fg_need_float(const fg_tensor *tensor)
{
    if (!fg_is_float(tensor->dtype))
        return fg_invalid("'%s' is %s but must be a float; add a cast", tensor->name,
                          fg_dtype_name(tensor->dtype));
    return FG_OK;
}

fg_status fg_need_rank(const fg_tensor *tensor, int least, int most)
{
    if (tensor->rank >= least && tensor->rank <= most)
        return FG_OK;
    if (least == most)
        return fg_invalid("'%s' has shape %s but must have rank %d", tensor->name, FG_SHAPE(tensor),
                          least);
    return fg_invalid("'%s' has shape %s but must have rank %d to %d", tensor->name,
                      FG_SHAPE(tensor), least, most);
}

fg_status fg_need_shape(const fg_tensor *tensor, const int64_t *shape, int rank)
{
    if (!fg_tensor_has_shape(tensor, shape, rank))
        return fg_invalid("'%s' has shape %s but must have %s", tensor->name, FG_SHAPE(tensor),
                          fg_show_sizes(shape, rank).text);
    return FG_OK;
}

fg_status fg_need_like_types(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    for (int i = 1; i < inference->node->in_count; i++) {
        const fg_tensor *other = fg_node_operand(inference->graph, inference->node, i);
        if (other->dtype != x->dtype && !(other->dtype == FG_F32 && fg_is_float(x->dtype)))
            return fg_invalid("'%s' is %s but '%s' is %s; add a cast", other->name,
                              fg_dtype_name(other->dtype), x->name, fg_dtype_name(x->dtype));
    }
    return FG_OK;
}

fg_status fg_read_axis(const fg_inference *inference)
{
    const fg_tensor *x = inference->x;
    int axis = (int)fg_node_number(inference->node, "axis");
    if (axis < -x->rank || axis >= x->rank)
        return fg_invalid("'%s' has shape %s, and so no axis %d", x->name, FG_SHAPE(x), axis);
    inference->node->settings.axis = axis < 0 ? axis + x->rank : axis;
    return FG_OK;
}
