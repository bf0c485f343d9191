// Instruction sets. Each file in simd/ is compiled once for each set that the build's architecture
// has, and exports one static table of functions; the rest of the target picks a table at run time.
#ifndef PN_HOST_ISA_H
#define PN_HOST_ISA_H

#include <stdbool.h>

enum { PN_CACHE_LINE = 64 };

typedef enum pn_isa {
    PN_ISA_PORTABLE,
    PN_ISA_NEON,
    PN_ISA_AVX2,        // with FMA and F16C
    PN_ISA_AVX512,      // F, BW, DQ and VL
    PN_ISA_AVX512_VNNI, // the same tables, and a product of int8 takes half the instructions
    PN_ISA_AVX512_BF16, // as that, and bfloat16 matrices are multiplied in pairs
    PN_ISA_AMX,         // as VNNI, and bfloat16 matrices go to the AMX unit
    PN_ISA_COUNT,
} pn_isa;

const char *pn_isa_name(pn_isa isa);
// The compiler's flags for a supported set, which core/CMakeLists.txt defines.
const char *pn_isa_flags(pn_isa isa);
bool pn_isa_is_supported(pn_isa isa);
// The best set that this processor has, unless pn_isa_use chose another.
pn_isa pn_isa_current(void);
// For tests: `isa` must be supported, and the host idle.
void pn_isa_use(pn_isa isa);

// In simd/, where the build defines PN_ISA: the name of this compilation's copy of a table.
#define PN_ISA_TABLE(name) PN_ISA_JOIN(name, PN_ISA)
#define PN_ISA_JOIN(name, isa) PN_ISA_PASTE(name, isa)
#define PN_ISA_PASTE(name, isa) name##_##isa

#define PN_ISA_DECLARE(type, name)                                                                 \
    extern const type name##_portable, name##_neon, name##_avx2, name##_avx512

#if defined(__x86_64__)
#define PN_ISA_SELECT(name)                                                                        \
    (pn_isa_current() == PN_ISA_AVX2     ? &name##_avx2                                            \
     : pn_isa_current() >= PN_ISA_AVX512 ? &name##_avx512                                          \
                                         : &name##_portable)
#elif defined(__aarch64__)
#define PN_ISA_SELECT(name) (pn_isa_current() == PN_ISA_NEON ? &name##_neon : &name##_portable)
#else
#define PN_ISA_SELECT(name) (&name##_portable)
#endif

#endif
