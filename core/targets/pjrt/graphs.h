// What a PJRT target's graphs are like, which needs no client. Nothing here owns memory.
#ifndef PN_PJRT_GRAPHS_H
#define PN_PJRT_GRAPHS_H

#include "targets/pjrt/options.h"
#include "targets/target.h"

// Sets the compounds that a chip has kernels for. Only an NVIDIA GPU has a compute capability.
void pn_vendor_list_kernels(const pn_vendor *vendor, int capability, unsigned *kernels);
// Sets how a target's graphs are recorded, cut and rewritten. Gives the dialect to write them in.
pn_dialect pn_shape_graphs_for(pn_target *target, const pn_vendor *vendor, int compute_capability,
                               const pn_target_options *options);
// The compile options that follow from the vendor alone.
pn_compile_options pn_compile_options_of(const pn_vendor *vendor);

#endif
