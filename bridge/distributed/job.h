// The store through which a rank's chip joins those of the job's other ranks.
#pragma once

#include "ponte/device.h"

namespace ponte {

// Takes the GIL, and waits for every rank. Null if the ranks have no address at which to meet. It
// lasts as long as the process.
const pn_key_value_store *meet_other_ranks();

} // namespace ponte
