#include "chips/chip.h"

#include <stddef.h>

#include "base/integer.h"
#include "ir/primitive.h"

const pn_vendor pn_unknown_vendor = {.name = "pjrt", .dialect.writes_overtake_reads = true};

const pn_vendor *pn_vendor_at(int index) {
    static const pn_vendor *const all[] = {&pn_tpu, &pn_trainium, &pn_cuda, &pn_rocm, &pn_xla_cpu};
    return index >= 0 && index < PN_LENGTH(all) ? all[index] : NULL;
}

const pn_chip *pn_chip_at(int index) {
    const pn_vendor *vendor;
    for (int i = 0; (vendor = pn_vendor_at(i)); i++)
        if (vendor->emulated.name && index-- == 0) return &vendor->emulated;
    return NULL;
}

const pn_vendor *pn_vendor_of(const pn_chip *chip) {
    return (const pn_vendor *)((const char *)chip - offsetof(pn_vendor, emulated));
}

bool pn_vendor_has_cudnn(const pn_vendor *vendor, int capability) {
    return vendor->cudnn_attention_capability && capability >= vendor->cudnn_attention_capability;
}

void pn_vendor_list_kernels(const pn_vendor *vendor, int capability, unsigned *kernels) {
    if (vendor->dialect.has_linear_algebra)
        kernels[PN_FOURIER] = kernels[PN_CHOLESKY] = kernels[PN_SOLVE_TRIANGLE] = 1 << PN_F32;
    if (vendor->dialect.has_float8_dot) kernels[PN_FLOAT8_DOT] = 1 << PN_U8;
    if (pn_vendor_has_cudnn(vendor, capability))
        kernels[PN_ATTENTION] = kernels[PN_ATTENTION_BACKWARD] = 1 << PN_F16 | 1 << PN_BF16;
}
