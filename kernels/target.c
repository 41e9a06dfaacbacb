#include "kernels/target.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/integer.h"

enum { XNACK = 1, SRAMECC = 2, BOTH = XNACK | SRAMECC };

/* What the targets of one design share. */
typedef struct family {
    int wave;
    unsigned features;
    int matrix;
    fg_rules rules;
    int die_units; /* the most on one die, in a design of several */
} family;

enum {
    GCN5 = FG_GCN_ASSEMBLY | FG_FAST_FMA,
    VEGA20 = GCN5 | FG_FMAC | FG_DOT2_F16,
    RDNA = FG_FAST_FMA | FG_FMAC | FG_DOT2_F16,
    AMPERE = FG_FAST_FMA | FG_ASYNC_COPY | FG_BF16_CONVERSION | FG_NAN_MAXIMUM,
    BLACKWELL = AMPERE | FG_BULK_COPY | FG_CLUSTERS | FG_DEPENDENT_LAUNCH
};

static const family gcn3 = {64, FG_GCN_ASSEMBLY, FG_MATRIX_NONE, FG_RULES_MIOPEN_GFX803};
static const family vega10 = {64, GCN5 | FG_MAD_MIX, FG_MATRIX_NONE, FG_RULES_MIOPEN};
static const family vega20 = {64, VEGA20, FG_MATRIX_NONE, FG_RULES_MIOPEN};
static const family cdna1 = {64, VEGA20, FG_MATRIX_CDNA1, FG_RULES_MIOPEN};
static const family cdna2 = {64, VEGA20 | FG_PACKED_FMA_F32, FG_MATRIX_CDNA2, FG_RULES_MIOPEN};
static const family cdna3 = {64, VEGA20 | FG_PACKED_FMA_F32, FG_MATRIX_CDNA3, .die_units = 38};
static const family cdna4 = {64, VEGA20 | FG_PACKED_FMA_F32, FG_MATRIX_CDNA4, .die_units = 32};
static const family rdna2 = {32, RDNA, FG_MATRIX_NONE, FG_RULES_MIOPEN}; /* and the first RDNA */
static const family rdna3 = {32, RDNA, FG_MATRIX_WMMA11};
static const family rdna4 = {32, RDNA, FG_MATRIX_WMMA12};
static const family turing = {32, FG_FAST_FMA, FG_MATRIX_NONE}; /* and Volta */
static const family ampere = {32, AMPERE, FG_MATRIX_MMA};
static const family hopper = {32, BLACKWELL | FG_WARPGROUP_MMA, FG_MATRIX_MMA};
static const family blackwell = {32, BLACKWELL, FG_MATRIX_MMA};

static const fg_matrix_unit matrix_units[] = {
    [FG_MATRIX_CDNA1] = {64, 4, .own_accumulators = true, .bf16 = 0.5, .i8 = 1, .f32 = 0.25},
    [FG_MATRIX_CDNA2] = {64, 4, .bf16 = 1, .i8 = 1, .f32 = 0.25},
    [FG_MATRIX_CDNA3] = {64, 4, .bf16 = 1, .i8 = 2, .f32 = 0.125},
    [FG_MATRIX_CDNA4] = {64, 4, .bf16 = 1, .i8 = 2, .f32 = 0.0625},
    [FG_MATRIX_WMMA11] = {32, 8, .bf16 = 1, .i8 = 1},
    [FG_MATRIX_WMMA12] = {32, 4, .bf16 = 1, .i8 = 2},
    [FG_MATRIX_MMA] = {32, 4, .bf16 = 1, .i8 = 2, .tf32 = 0.5}};

/* An architecture, with the maker's published figures for the card named beside it. */
typedef struct row {
    const char *name;
    const family *family;
    unsigned modes; /* the suffixes that its name may take */
    int units, shared_kib, unit_registers, l2_kib, megahertz;
    int bus_bits; /* of an AMD card with memory of its own */
    double terabytes, vector_teraflops, matrix_teraflops; /* each second */
    double wave_teraflops; /* measured, where one wave's instructions fall short of that */
} row;

/* From gfx10 on, a unit is a work-group processor (two compute units), as the runtime counts. The
 * matrix rates of sm_100 to sm_110 are estimates for mma.sync, which reaches about half of the
 * maker's figure. */
static const row rows[] = {
    {"gfx803", &gcn3, 0, 64, 64, 65536, 2048, 1000, 4096, 0.512, 8.2},            /* MI8 */
    {"gfx900", &vega10, XNACK, 64, 64, 65536, 4096, 1500, 2048, 0.484, 12.3},     /* MI25 */
    {"gfx906", &vega20, BOTH, 60, 64, 65536, 4096, 1725, 4096, 1.024, 13.3},      /* MI50 */
    {"gfx908", &cdna1, BOTH, 120, 64, 131072, 8192, 1502, 4096, 1.23, 23.1, 185}, /* MI100 */
    {"gfx90a", &cdna2, BOTH, 104, 64, 131072, 8192, 1700, 4096, 1.64, 22.6, 181}, /* MI210 */
    {"gfx942", &cdna3, BOTH, 304, 64, 131072, 32768, 2100, 8192, 5.3, 82, 1307},  /* MI300X */
    {"gfx950", &cdna4, BOTH, 256, 160, 131072, 32768, 2400, 8192, 8, 78.6, 2517}, /* MI355X */
    {"gfx1011", &rdna2, XNACK, 18, 64, 131072, 4096, 1600, 2048, 0.512, 7.4},     /* Pro V520 */
    {"gfx1012", &rdna2, XNACK, 11, 64, 131072, 2048, 1845, 128, 0.224, 5.2},      /* RX 5500 XT */
    {"gfx1030", &rdna2, 0, 40, 64, 131072, 4096, 2250, 256, 0.512, 23},           /* RX 6900 XT */
    {"gfx1031", &rdna2, 0, 20, 64, 131072, 3072, 2581, 192, 0.384, 13.2},         /* RX 6700 XT */
    {"gfx1032", &rdna2, 0, 16, 64, 131072, 2048, 2589, 128, 0.256, 10.6},         /* RX 6600 XT */
    {"gfx1033", &rdna2, 0, 4, 64, 131072, 1024, 1600, 0, 0.088, 1.64},            /* Steam Deck */
    {"gfx1034", &rdna2, 0, 8, 64, 131072, 1024, 2815, 64, 0.144, 5.77},           /* RX 6500 XT */
    {"gfx1035", &rdna2, 0, 6, 64, 131072, 2048, 2200, 0, 0.102, 3.38},            /* 680M */
    {"gfx1036", &rdna2, 0, 1, 64, 131072, 256, 2200, 0, 0.083, 0.563},            /* Ryzen 7000 */
    {"gfx1100", &rdna3, 0, 48, 64, 196608, 6144, 2500, 384, 0.96, 61, 123},       /* RX 7900 XTX */
    {"gfx1101", &rdna3, 0, 30, 64, 196608, 4096, 2430, 256, 0.624, 37.3, 74.6},   /* RX 7800 XT */
    {"gfx1102", &rdna3, 0, 16, 64, 131072, 2048, 2655, 128, 0.288, 21.7, 43.5},   /* RX 7600 */
    {"gfx1103", &rdna3, 0, 6, 64, 131072, 2048, 2700, 0, 0.09, 8.29, 16.6},       /* 780M */
    {"gfx1150", &rdna3, 0, 8, 64, 131072, 2048, 2900, 0, 0.12, 11.9, 23.8},       /* 890M */
    {"gfx1151", &rdna3, 0, 20, 64, 196608, 2048, 2900, 0, 0.256, 29.7, 59.4},     /* 8060S */
    {"gfx1152", &rdna3, 0, 4, 64, 131072, 1024, 3000, 0, 0.12, 6.14, 12.3},       /* 860M */
    {"gfx1200", &rdna4, 0, 16, 64, 196608, 4096, 3130, 128, 0.32, 25.6, 103},     /* RX 9060 XT */
    {"gfx1201", &rdna4, 0, 32, 64, 196608, 8192, 2970, 256, 0.64, 48.7, 195},     /* RX 9070 XT */
    {"sm_70", &turing, 0, 80, 96, 65536, 6144, 1530, 0, 0.9, 15.7},               /* V100 */
    {"sm_75", &turing, 0, 40, 64, 65536, 4096, 1590, 0, 0.32, 8.1},               /* T4 */
    {"sm_80", &ampere, 0, 108, 163, 65536, 40960, 1410, 0, 2.04, 19.5, 312},      /* A100 */
    {"sm_86", &ampere, 0, 72, 99, 65536, 6144, 1695, 0, 0.6, 31.2, 125},          /* A10 */
    {"sm_87", &ampere, 0, 16, 163, 65536, 4096, 1300, 0, 0.205, 5.3, 43},         /* AGX Orin */
    {"sm_89", &ampere, 0, 128, 99, 65536, 73728, 2520, 0, 1.01, 82.6, 165},       /* RTX 4090 */
    {"sm_90", &hopper, 0, 132, 227, 65536, 51200, 1980, 0, 3.35, 67, 989, 613},   /* H100 */
    {"sm_100", &blackwell, 0, 148, 227, 65536, 129024, 1965, 0, 8, 75, 1100},     /* B200 */
    {"sm_103", &blackwell, 0, 148, 227, 65536, 129024, 1965, 0, 8, 75, 1100},     /* B300 */
    {"sm_110", &blackwell, 0, 20, 227, 65536, 32768, 1575, 0, 0.273, 8.06, 129},  /* Thor */
    {"sm_120", &blackwell, 0, 170, 99, 65536, 98304, 2410, 0, 1.79, 105, 210},    /* RTX 5090 */
    {"sm_121", &blackwell, 0, 48, 99, 65536, 24576, 2520, 0, 0.273, 31, 124},     /* GB10 */
};

/* What a GPU with no row is taken to have: the first entry of its maker that it is not older than.
 * Only here, where a name is all that is known, does the order of generations count. */
static const family unlisted_rdna = {32, 0, FG_MATRIX_NONE, FG_RULES_MIOPEN};
static const family unlisted_gcn = {64, 0, FG_MATRIX_NONE, FG_RULES_MIOPEN};
static const family pascal = {32, 0, FG_MATRIX_NONE};
static const struct {
    fg_vendor vendor;
    int oldest;
    row guess;
} unlisted[] = {
    {FG_VENDOR_AMD, 0x1000, {"", &unlisted_rdna, BOTH, 64, 64, 65536, 4096, 1220, 0, 1, 20}},
    {FG_VENDOR_AMD, 0, {"", &unlisted_gcn, BOTH, 64, 64, 65536, 4096, 2440, 0, 1, 20}},
    {FG_VENDOR_NVIDIA, 90, {"", &blackwell, 0, 64, 99, 65536, 4096, 1220, 0, 1, 20, 80}},
    {FG_VENDOR_NVIDIA, 80, {"", &ampere, 0, 64, 99, 65536, 4096, 1220, 0, 1, 20, 80}},
    {FG_VENDOR_NVIDIA, 0, {"", &pascal, 0, 64, 48, 65536, 4096, 1220, 0, 1, 20}}};

const char *fg_target_listed(int index)
{
    return index >= 0 && index < FG_COUNT(rows) ? rows[index].name : NULL;
}

/* Reads the architecture at the start of `text`. Gives what follows it, or NULL. */
static const char *read_architecture(const char *text, fg_target *target)
{
    bool amd = !strncmp(text, "gfx", 3);
    if (!amd && strncmp(text, "sm_", 3) != 0)
        return NULL;
    const char *digits = text + 3;
    size_t count = strspn(digits, amd ? "0123456789abcdef" : "0123456789");
    size_t fewest = amd ? 3 : 2;
    if (count < fewest || count > fewest + 1 || *digits < '1' || *digits > '9')
        return NULL;
    target->vendor = amd ? FG_VENDOR_AMD : FG_VENDOR_NVIDIA;
    target->generation = (int)strtol(digits, NULL, amd ? 16 : 10);
    memcpy(target->name, text, 3 + count);
    return digits + count;
}

static const row *find_row(const fg_target *target)
{
    size_t length = strcspn(target->name, ":");
    for (int i = 0; i < FG_COUNT(rows); i++)
        if (!strncmp(rows[i].name, target->name, length) && !rows[i].name[length])
            return &rows[i];
    int i = 0;
    while (unlisted[i].vendor != target->vendor || unlisted[i].oldest > target->generation)
        i++;
    return &unlisted[i].guess;
}

/* Appends the suffixes to the name in the order that the runtime gives them. */
static fg_status read_modes(const char *name, const char *text, unsigned allowed, fg_target *target)
{
    static const struct {
        unsigned bit;
        const char *word;
    } modes[] = {{SRAMECC, ":sramecc"}, {XNACK, ":xnack"}};
    size_t unread = strlen(text);
    for (int i = 0; i < FG_COUNT(modes); i++) {
        const char *found = strstr(text, modes[i].word);
        size_t length = strlen(modes[i].word);
        if (!found || (found[length] != '+' && found[length] != '-'))
            continue;
        if (!(allowed & modes[i].bit))
            return fg_fail(FG_ERROR_ARGUMENT, "target '%s': this architecture has no %s mode", name,
                           modes[i].word + 1);
        strncat(target->name, found, length + 1);
        target->xnack |= modes[i].bit == XNACK && found[length] == '+';
        unread -= length + 1;
    }
    if (unread)
        return fg_fail(FG_ERROR_ARGUMENT,
                       "target '%s': cannot read '%s'; an AMD name may end in :sramecc and :xnack, "
                       "once each, with + or -",
                       name, text);
    return FG_OK;
}

/* Rates are whole numbers, so that saved plans and files of timings hold them exactly. */
static double whole(double rate) { return (double)fg_max((int64_t)(rate + 0.5), rate > 0); }

static int count_dies(const row *figures, int units)
{
    return figures->family->die_units ? (int)fg_divide_up(units, figures->family->die_units) : 1;
}

static void apply_row(const row *figures, fg_target *target)
{
    target->listed = *figures->name;
    target->dies = count_dies(figures, figures->units);
    target->wave = figures->family->wave;
    target->features = figures->family->features;
    target->matrix = figures->family->matrix;
    target->matrix_unit = matrix_units[target->matrix];
    target->rules = figures->family->rules;
    target->units = figures->units;
    target->shared_bytes = figures->shared_kib * 1024;
    target->unit_registers = figures->unit_registers;
    target->l2_bytes = target->card_l2_bytes = (int64_t)figures->l2_kib * 1024;
    target->bytes_rate = whole(figures->terabytes * 1e6);
    target->vector_rate = whole(figures->vector_teraflops * 1e6);
    target->matrix_rate = whole(figures->matrix_teraflops * 1e6);
    target->wave_share =
        figures->wave_teraflops > 0 ? figures->wave_teraflops / figures->matrix_teraflops : 1;
    target->launch_us = target->vendor == FG_VENDOR_AMD ? 3 : 1.5;
}

fg_status fg_target_parse(const char *name, fg_target *target)
{
    fg_target parsed;
    memset(&parsed, 0, sizeof parsed);
    char lower[sizeof parsed.name] = {0};
    size_t length = strlen(name);
    for (size_t i = 0; i < length && length < sizeof lower; i++)
        lower[i] = (char)tolower((unsigned char)name[i]);
    const char *suffixes = read_architecture(lower, &parsed);
    if (!suffixes)
        return fg_fail(
            FG_ERROR_ARGUMENT,
            "unknown target '%s'; expected a name such as gfx908, gfx90a:xnack+ or sm_90", name);
    const row *figures = find_row(&parsed);
    apply_row(figures, &parsed);
    suffixes += fg_target_has(&parsed, FG_WARPGROUP_MMA) && *suffixes == 'a';
    FG_TRY(read_modes(name, suffixes, figures->modes, &parsed));
    memcpy(target, &parsed, sizeof parsed);
    return FG_OK;
}

static void scale_rates(fg_target *target, double factor)
{
    target->vector_rate = whole(target->vector_rate * factor);
    target->matrix_rate = whole(target->matrix_rate * factor);
}

void fg_target_set_units(fg_target *target, int units)
{
    if (units < 1)
        return;
    scale_rates(target, (double)units / target->units);
    target->units = units;
}

void fg_target_fit(fg_target *target, const fg_card *card)
{
    const row *figures = find_row(target);
    int64_t die_l2_bytes =
        card->die_l2_bytes > 0 ? card->die_l2_bytes : target->l2_bytes / target->dies;
    fg_target_set_units(target, card->units);
    target->dies = card->dies > 0 ? card->dies : count_dies(figures, target->units);
    target->card_l2_bytes = die_l2_bytes * target->dies;
    if (card->kilohertz > 0)
        scale_rates(target, card->kilohertz / (1e3 * figures->megahertz));
    if (card->bus_bits > 0 && card->memory_kilohertz > 0)
        target->bytes_rate = whole(2e-3 * card->memory_kilohertz * card->bus_bits / 8);
    else if (card->bus_bits > 0 && figures->bus_bits)
        target->bytes_rate = whole(target->bytes_rate * card->bus_bits / figures->bus_bits);
}

void fg_target_figures(const fg_target *target, char *text, size_t room)
{
    char own[128];
    if (target->vendor == FG_VENDOR_CPU)
        snprintf(own, sizeof own, "features=%u lanes=%d l1_bytes=%" PRId64 " l2_bytes=%" PRId64,
                 target->cpu_features, target->wave, target->l1_bytes, target->l2_bytes);
    else
        snprintf(own, sizeof own, "matrix_rate=%.0f l2_bytes=%" PRId64 " dies=%d",
                 target->matrix_rate, target->card_l2_bytes, target->dies);
    snprintf(text, room, "units=%d bytes_rate=%.0f vector_rate=%.0f %s", target->units,
             target->bytes_rate, target->vector_rate, own);
}
