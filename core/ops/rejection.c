#include "ops/call.h"

const pn_operator pn_rejection_operators[] = {
    {0},
};
