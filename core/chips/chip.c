#include "chips/chip.h"

#include <stddef.h>

#include "base/integer.h"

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
