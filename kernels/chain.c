#include "kernels/chain.h"

bool fg_chain_carries(const fg_chain *chain, int link, int slot)
{
    return slot == chain->fed[link] || (link < chain->count - 1 && !chain->kept[link] &&
                                        slot == fg_problem_result(chain->links[link]));
}

double fg_chain_bytes(const fg_chain *chain)
{
    double bytes = 0;
    for (int link = 0; link < chain->count; link++)
        for (int slot = 0; slot < chain->links[link]->slot_count; slot++)
            bytes += fg_chain_carries(chain, link, slot)
                         ? 0
                         : fg_problem_slot_bytes(chain->links[link], slot);
    return bytes;
}
