// Asks the processor which instruction sets it has.
#include "targets/host/isa.h"

#include <stdatomic.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// Linux lets a process use the registers only once it has asked.
static bool can_use_amx(void) {
    enum { BF16 = 1 << 22, TILES = 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned a, b, c, features = 0;
    __get_cpuid_count(7, 0, &a, &b, &c, &features);
    return (features & BF16) && (features & TILES) &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif

static atomic_int current = PN_ISA_COUNT;

const char *pn_isa_name(pn_isa isa) {
    static const char *const names[PN_ISA_COUNT] = {
        "portable", "NEON", "AVX2", "AVX-512", "AVX-512 VNNI", "AVX-512 BF16", "AMX"};
    return names[isa];
}

const char *pn_isa_flags(pn_isa isa) {
#if defined(__x86_64__)
    if (isa == PN_ISA_AVX2) return PN_AVX2_FLAGS;
    if (isa >= PN_ISA_AVX512) return PN_AVX512_FLAGS;
#elif defined(__aarch64__)
    if (isa == PN_ISA_NEON) return PN_NEON_FLAGS;
#endif
    return PN_PORTABLE_FLAGS;
}

bool pn_isa_is_supported(pn_isa isa) {
#if defined(__x86_64__)
    // Every processor with AVX2 and FMA has F16C, which older compilers cannot ask about.
    if (isa == PN_ISA_AVX2) return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    if (isa == PN_ISA_AVX512)
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
               __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    bool has_vnni = __builtin_cpu_supports("avx512vnni") && pn_isa_is_supported(PN_ISA_AVX512);
    if (isa == PN_ISA_AVX512_VNNI) return has_vnni;
    // By published timings, Intel's cores run the instruction no faster than two multiply-adds.
    if (isa == PN_ISA_AVX512_BF16)
        return has_vnni && __builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd");
    if (isa == PN_ISA_AMX) return has_vnni && can_use_amx();
#elif defined(__aarch64__)
    if (isa == PN_ISA_NEON) return true;
#endif
    return isa == PN_ISA_PORTABLE;
}

pn_isa pn_isa_current(void) {
    pn_isa isa = atomic_load_explicit(&current, memory_order_relaxed);
    if (isa != PN_ISA_COUNT) return isa;
    do
        isa--;
    while (!pn_isa_is_supported(isa));
    pn_isa_use(isa);
    return isa;
}

void pn_isa_use(pn_isa isa) { atomic_store_explicit(&current, isa, memory_order_relaxed); }
