/* This machine's processor as a target. */
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include "kernels/cpu/isa.h"

#if defined(__x86_64__)

/* Not every compiler's __builtin_cpu_supports knows F16C and AMX. */
static unsigned processor_features(void)
{
    enum { AMX_BITS = 1 << 22 | 1 << 24 | 1 << 25 }; /* bf16, tiles and int8 */
    unsigned features = 0, eax, ebx, ecx, edx;
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        features |= FG_CPU_AVX2;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        features |= FG_CPU_AVX512;
    if (__builtin_cpu_supports("avx512vnni"))
        features |= FG_CPU_VNNI;
    if (__builtin_cpu_supports("avx512bf16"))
        features |= FG_CPU_BF16;
    if (__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & AMX_BITS) == AMX_BITS)
        features |= FG_CPU_AMX;
    return features;
}

/* Zen 4 takes two cycles over a 512-bit vector. */
static int pipe_lanes(void)
{
    enum { ZEN_3_AND_4 = 0xa }; /* the extended family */
    unsigned eax, ebx, ecx, edx;
    bool halves = __builtin_cpu_is("amd") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
                  (eax >> 20 & 0xff) == ZEN_3_AND_4;
    return halves ? 8 : 16;
}

/* Intel's take longer over a pair of bf16 than over two f32. */
static bool has_quick_bf16(void) { return __builtin_cpu_is("amd"); }

static bool ask_for_tiles(void)
{
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

#else

static unsigned processor_features(void)
{
#if defined(__aarch64__)
    return FG_CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? FG_CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? FG_CPU_I8MM : 0);
#else
    return 0;
#endif
}

static int pipe_lanes(void) { return 4; }
static bool has_quick_bf16(void) { return false; }
static bool ask_for_tiles(void) { return false; }

#endif

static int64_t cache_bytes(int level, int64_t usual)
{
    long bytes = sysconf(level);
    return bytes > 0 ? bytes : usual;
}

void fg_target_cpu(const fg_host *host, fg_target *target)
{
    /* Features that the best instruction set does not use are dropped, so masking one level masks
     * those above it. */
    unsigned features = processor_features() & ~host->options.masked_cpu_features;
    features &= host->emulates_amx ? ~(unsigned)FG_CPU_AVX512 : ~0u;
    features &= features & FG_CPU_BF16 ? ~0u : ~(unsigned)FG_CPU_AMX;
    const fg_isa_row *isa = fg_isa_describe(fg_isa_within(features));
    features &= isa->features | isa->extras;
    int lanes = isa->lanes;
    int threads = host->options.threads;
    const double cycles = 3600; /* in a microsecond */

    memset(target, 0, sizeof *target);
    strcpy(target->name, "cpu");
    target->vendor = FG_VENDOR_CPU;
    target->listed = true;
    target->wave = lanes;
    target->units = threads;
    target->cpu_features = features | (host->emulates_amx ? FG_CPU_AMX : 0);
    target->quick_bf16 = features & FG_CPU_BF16 && has_quick_bf16();
    target->l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, 32768);
    target->l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, 524288);
    /* Two vector pipes a core, with fused multiply-adds in any set but the portable one. */
    target->vector_rate =
        cycles * threads * (double)fg_min(lanes, pipe_lanes()) * (features ? 4 : 2);
    target->bytes_rate = 16000.0 * (double)fg_min(threads, 8);
    target->launch_us = threads > 1 ? 2 : 0.1;
}

void fg_target_claim_amx(fg_target *target, bool wanted)
{
    const unsigned real = FG_CPU_AMX | FG_CPU_AVX512;
    if ((target->cpu_features & real) == real && !(wanted && ask_for_tiles()))
        target->cpu_features &= ~(unsigned)FG_CPU_AMX;
}
