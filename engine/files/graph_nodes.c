/* The graph file's nodes. The builder knows the operators, and checks their attributes. */
#include <string.h>

#include "engine/files/graph_reader.h"

enum { OP, IN, OUT, NAME, FUSE, FIELD_COUNT, MAX_ATTRIBUTES = 16 };

static const char *const node_keys[FIELD_COUNT] = {"op", "in", "out", "name", "fuse"};

/* A node's entries: those that every node may have, then the attributes. */
typedef struct entries {
    const fg_item *items[FIELD_COUNT + MAX_ATTRIBUTES];
    int count;
} entries;

static fg_status sort_entries(const fg_document *document, const fg_item *node, entries *sorted)
{
    *sorted = (entries){.count = FIELD_COUNT};
    if (node->kind != FG_ITEM_MAP)
        return fg_item_mismatch(document, node, "a node",
                                "a map, such as {op: relu, in: x, out: y}");
    for (const fg_item *entry = node->first; entry; entry = entry->next) {
        int i = 0;
        while (i < sorted->count &&
               !fg_same_word(entry->key, i < FIELD_COUNT ? node_keys[i] : sorted->items[i]->key))
            i++;
        if (i == FIELD_COUNT + MAX_ATTRIBUTES)
            return fg_item_fail(document, entry, "with '%s' the node has more than %d attributes",
                                entry->key, MAX_ATTRIBUTES);
        if (sorted->items[i] && !entry->merged)
            return fg_item_fail(document, entry, "key '%s' is repeated from line %d", entry->key,
                                sorted->items[i]->line);
        if (!sorted->items[i])
            sorted->items[i] = entry;
        sorted->count += i == sorted->count;
    }
    return FG_OK;
}

static fg_status read_names(fg_document *document, const fg_item *list, const char *what,
                            const char *const **names)
{
    const char **name = FG_NEW(&document->arena, const char *, fg_value_count(list) + 1);
    if (!name)
        return fg_out_of_memory();
    *names = name;
    for (const fg_item *item = fg_first_value(list); item; item = fg_next_value(list, item))
        FG_TRY(fg_item_name(document, item, what, name++));
    return FG_OK;
}

static bool read_number(const fg_graph_reader *reader, const char *text, double *number)
{
    bool flag;
    int dim = fg_table_find(&reader->dim_names, fg_name_key(text));
    if (dim >= 0)
        *number = (double)reader->dims[dim].value;
    else if (fg_parse_flag(text, &flag))
        *number = flag;
    else
        return fg_parse_number(text, number);
    return true;
}

static fg_status read_attribute(fg_graph_reader *reader, const fg_item *entry,
                                fg_attribute *attribute)
{
    fg_document *document = &reader->document;
    attribute->name = fg_lower_case(&document->arena, entry->key);
    if (!attribute->name)
        return fg_out_of_memory();
    if (entry->kind == FG_ITEM_MAP || (entry->text && !*entry->text))
        return fg_item_mismatch(document, entry, entry->key, "a number, a list or a word");
    if (fg_value_count(entry) > FG_MAX_RANK)
        return fg_item_fail(document, entry, "%s has %d numbers; the limit is %d", entry->key,
                            entry->count, FG_MAX_RANK);
    for (const fg_item *item = fg_first_value(entry); item; item = fg_next_value(entry, item)) {
        double *number = &attribute->numbers[attribute->count];
        if (item->text && read_number(reader, item->text, number)) {
            attribute->count++;
        } else if (item == entry) {
            attribute->word = fg_lower_case(&document->arena, item->text);
            return attribute->word ? FG_OK : fg_out_of_memory();
        } else {
            int64_t size;
            return fg_reader_size(reader, item, entry->key, &size);
        }
    }
    return FG_OK;
}

static fg_status read_fields(fg_document *document, const fg_item *item,
                             const fg_item *const *fields, fg_node_options *node)
{
    for (int i = OP; i <= OUT; i++)
        if (!fields[i])
            return fg_item_fail(document, item, "the node has no '%s'", node_keys[i]);
    FG_TRY(fg_item_name(document, fields[OP], "op", &node->op));
    node->op = fg_lower_case(&document->arena, node->op);
    if (!node->op)
        return fg_out_of_memory();
    FG_TRY(read_names(document, fields[IN], "an operand", &node->in));
    FG_TRY(read_names(document, fields[OUT], "a result", &node->out));
    if (fields[NAME])
        FG_TRY(fg_item_name(document, fields[NAME], "name", &node->name));
    bool fuse = true;
    if (fields[FUSE] && (!fields[FUSE]->text || !fg_parse_flag(fields[FUSE]->text, &fuse)))
        return fg_item_mismatch(document, fields[FUSE], "fuse", "true or false");
    node->no_fuse = !fuse;
    return FG_OK;
}

static fg_status note_batchnorm_parameters(fg_graph_reader *reader, const fg_node_options *node)
{
    if (strcmp(node->op, "batchnorm") != 0 || !node->in[0])
        return FG_OK;
    for (const char *const *name = node->in + 1; *name; name++)
        if (!fg_table_set(&reader->batchnorm_parameters, &reader->document.arena,
                          fg_name_key(*name), 0))
            return fg_out_of_memory();
    return FG_OK;
}

static fg_status read_node(fg_graph_reader *reader, const fg_item *item)
{
    entries sorted;
    fg_attribute attributes[MAX_ATTRIBUTES + 1] = {{NULL}};
    fg_node_options node = {.size = sizeof node, .attributes = attributes};
    FG_TRY(sort_entries(&reader->document, item, &sorted));
    FG_TRY(read_fields(&reader->document, item, sorted.items, &node));
    for (int i = FIELD_COUNT; i < sorted.count; i++)
        FG_TRY(read_attribute(reader, sorted.items[i], &attributes[i - FIELD_COUNT]));
    FG_TRY(fg_reader_locate(reader, item));
    FG_TRY(fg_graph_add_node(reader->graph, &node));
    return note_batchnorm_parameters(reader, &node);
}

fg_status fg_read_nodes(fg_graph_reader *reader, const fg_item *section)
{
    if (fg_item_is_null(section))
        return FG_OK;
    if (section->kind != FG_ITEM_LIST)
        return fg_item_mismatch(&reader->document, section, "nodes",
                                "a list, each starting with '- '");
    for (const fg_item *item = section->first; item; item = item->next)
        FG_TRY(read_node(reader, item));
    return FG_OK;
}
