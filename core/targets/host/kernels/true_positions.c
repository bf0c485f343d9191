// PN_TRUE_POSITIONS. Eight bools are passed over at a time where none is true, and taken without a
// branch elsewhere.
#include <string.h>

#include "targets/host/kernels/kernels.h"

pn_status pn_host_true_positions(const pn_launch *launch) {
    const uint8_t *mask = launch->operands[0].data;
    int64_t *positions = launch->results[0].data;
    int64_t length = launch->operands[0].sizes[0], count = launch->results[0].sizes[0], found = 0,
            i = 0;
    for (; i + 8 <= length && found + 8 <= count; i += 8) {
        uint64_t word;
        memcpy(&word, mask + i, sizeof word);
        if (word == 0) continue;
        for (int64_t j = i; j < i + 8; j++) {
            positions[found] = j;
            found += mask[j] != 0;
        }
    }
    for (; i < length && found < count; i++)
        if (mask[i]) positions[found++] = i;
    memset(positions + found, -1, (size_t)(count - found) * sizeof *positions);
    return PN_OK;
}
