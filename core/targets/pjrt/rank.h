// A process that is one rank of a job opens one chip, and links it to the other ranks' if it can.
#ifndef PN_PJRT_RANK_H
#define PN_PJRT_RANK_H

#include "base/text.h"
#include "targets/target.h"

// What a client is told. Zeroed, it is for a process that is no rank.
typedef struct pn_seat {
    bool has_own_chip;
    int64_t chip;                    // its position among those that the process may use
    pn_membership job;               // zeroed, unless the chip is to join the others
    const pn_key_value_store *store; // likewise
    char why_alone[160];             // if it is not to, though the user would have let it
} pn_seat;

bool pn_rank_has_own_chip(const pn_vendor *vendor, const pn_target_options *options);
// Each of these devices stands for the rank's one chip, so that LOCAL_RANK names one of them.
int pn_rank_device_count(const pn_target_options *options);

// Call before the plugin is loaded. It agrees with the other ranks on whether to join, and sets
// the vendor's variables. `root` is as in hardware.h.
pn_status pn_rank_take_seat(const pn_vendor *vendor, const pn_target_options *options,
                            const char *root, pn_seat *seat);

#endif
