// Running the entry of a custom kernel over its grid. Everything is borrowed. Of the tiles that
// report an error, the first in the grid gives the message.
#ifndef PN_HOST_KERNELS_TILES_H
#define PN_HOST_KERNELS_TILES_H

#include "ponte/custom.h"

pn_status pn_tiles_run(const pn_custom *custom, const pn_parameter *parameters);
// As pn_custom_run_here.
pn_status pn_tiles_run_here(const pn_custom *custom, const pn_parameter *parameters, void *scratch);

#endif
