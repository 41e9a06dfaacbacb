#include "kernels/gpu/shortlist.h"

void fg_shortlist_add(fg_shortlist *list, const fg_config *config, double cost)
{
    if (list->count == list->room && cost >= list->costs[list->count - 1])
        return;
    list->count += list->count < list->room;
    int place = list->count - 1;
    for (; place > 0 && list->costs[place - 1] > cost; place--) {
        list->costs[place] = list->costs[place - 1];
        list->configs[place] = list->configs[place - 1];
    }
    list->costs[place] = cost;
    list->configs[place] = *config;
}
