// The ranks' store, as a plugin wants it.
#ifndef PN_PJRT_KEY_VALUE_H
#define PN_PJRT_KEY_VALUE_H

#include "ponte/device.h"
#include "targets/pjrt/abi.h"

// The client borrows the store for as long as it lasts.
void pn_offer_store(pjrt_client_create *call, const pn_key_value_store *store);

#endif
