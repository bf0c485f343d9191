// The discrete Fourier transform. Results belong to the builder (see builder.h).
#ifndef PN_IR_COMPOUNDS_FOURIER_H
#define PN_IR_COMPOUNDS_FOURIER_H

#include "ir/complex.h"

// PN_FOURIER along any axis, of which the first `kept` frequencies are wanted. `z` is not empty.
pn_complex pn_fourier(pn_builder *b, pn_fourier_direction direction, pn_complex z, int axis,
                      int64_t kept);

// A kernel may take several rows at once, one in each lane, and keep them all in the cache. That
// suits a length that is not too long and has only small factors, if the rows fill the lanes.
bool pn_is_short_fourier(int64_t rows, int64_t length);
// Records any other PN_FOURIER in terms of short ones.
void pn_shorten_fourier(pn_builder *b, const pn_value *compound, pn_value **results);

#endif
