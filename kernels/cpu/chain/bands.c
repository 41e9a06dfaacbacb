#include "kernels/cpu/chain/bands.h"

#include <string.h>

#include "kernels/cpu/tiling.h"

typedef struct walk {
    const fg_bands *chain;
    char *room;
    size_t worker;
    /* Each link's buffer holds its rows from `first` up to `done`. */
    int64_t first[FG_MAX_LINKS], done[FG_MAX_LINKS];
} walk;

static void point(const walk *self, int link, const fg_carried_pointers *pointers,
                  uintptr_t address)
{
    char *parameters = self->room + self->chain->links[link].parameters_at;
    for (int i = 0; i < pointers->count; i++)
        memcpy(parameters + pointers->at[i], &address, sizeof address);
}

/* Drops the rows above `first`, and points both links at where row 0 would then be. */
static void slide(walk *self, int index, int64_t first)
{
    const fg_band_link *link = &self->chain->links[index];
    char *buffer = self->room + link->buffer_at;
    if (first > self->first[index] && first < self->done[index])
        memmove(buffer, buffer + (first - self->first[index]) * link->row_bytes,
                (size_t)((self->done[index] - first) * link->row_bytes));
    self->first[index] = first;
    uintptr_t origin = (uintptr_t)buffer - (uintptr_t)(first * link->row_bytes);
    point(self, index, &link->result, origin);
    point(self, index + 1, &link[1].input, origin);
}

/* Sets `band` to the rows that a link must add for the next link's `band`; false if it has them. */
static bool make_room(walk *self, int index, fg_band *band)
{
    const fg_band_link *link = &self->chain->links[index];
    fg_band wanted = fg_band_under(link[1].window, *band, link->height);
    if (wanted.top >= wanted.bottom)
        return false;
    slide(self, index, wanted.top);
    *band = wanted;
    band->top = fg_max(self->done[index], wanted.top);
    self->done[index] = band->bottom;
    return band->top < band->bottom;
}

static void step(walk *self, fg_band band)
{
    const fg_bands *chain = self->chain;
    fg_band bands[FG_MAX_LINKS];
    int index = chain->count - 1;
    bands[index] = band;
    while (index > 0 && make_room(self, index - 1, &band))
        bands[--index] = band;
    for (; index < chain->count; index++) {
        const fg_band_link *link = &chain->links[index];
        link->work(self->room + link->parameters_at, bands[index], self->worker);
    }
}

void fg_chain_bands(const void *argument, size_t item, size_t worker)
{
    const fg_bands *chain = argument;
    const fg_band_link *last = &chain->links[chain->count - 1];
    walk self = {chain, chain->rooms + (int64_t)worker * chain->room_bytes, worker};
    memcpy(self.room, chain->parameters, (size_t)chain->parameter_bytes);
    for (int link = 0; link < chain->count - 1; link++)
        slide(&self, link, 0);
    int64_t image = (int64_t)item / chain->bands, band = (int64_t)item % chain->bands;
    int64_t top = fg_part_start(last->height, chain->bands, band);
    int64_t bottom = fg_part_start(last->height, chain->bands, band + 1);
    for (; top < bottom; top += chain->step_rows)
        step(&self, (fg_band){image, top, fg_min(top + chain->step_rows, bottom)});
}
