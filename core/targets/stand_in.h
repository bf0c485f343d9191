// The host in a chip's place, as ponte/ahead.h describes it.
#ifndef PN_TARGETS_STAND_IN_H
#define PN_TARGETS_STAND_IN_H

#include "targets/target.h"

// Changes the host, which has just been opened, if pn_stand_in_for has asked for that.
void pn_stand_in_if_asked(pn_target *host, const pn_target_options *options);

#endif
