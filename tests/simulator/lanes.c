/* The wave instructions that both vendors have. */
#include "tests/simulator/device.h"

typedef struct exchange {
    unsigned word;
    int source;
    unsigned long long result;
} exchange;

static void shuffle(void *const *lanes, int count)
{
    for (int lane = 0; lane < count; lane++) {
        exchange *own = lanes[lane];
        if (!own)
            continue;
        const exchange *source = lanes[own->source & (count - 1)];
        own->result = source ? source->word : ~0u; /* a lane that has returned gives NaN */
    }
}

static void ballot(void *const *lanes, int count)
{
    unsigned long long votes = 0;
    for (int lane = 0; lane < count; lane++)
        if (lanes[lane] && ((exchange *)lanes[lane])->word)
            votes |= 1ull << lane;
    for (int lane = 0; lane < count; lane++)
        if (lanes[lane])
            ((exchange *)lanes[lane])->result = votes;
}

unsigned fg_simulator_shuffle(unsigned word, int lane)
{
    exchange own = {.word = word, .source = lane};
    fg_simulator_wave(shuffle, &own);
    return (unsigned)own.result;
}

unsigned long long fg_simulator_ballot(int predicate)
{
    exchange own = {.word = predicate != 0};
    fg_simulator_wave(ballot, &own);
    return own.result;
}
