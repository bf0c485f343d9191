#include "ops/call.h"

const pn_operator pn_ctc_operators[] = {
    {0},
};
