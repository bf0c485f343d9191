// The chips that can be emulated. Each is static, and has a file of its own.
#ifndef PN_EMULATION_CHIPS_H
#define PN_EMULATION_CHIPS_H

#include "ponte/emulation.h"

extern const pn_chip pn_tpu, pn_trainium;

#endif
