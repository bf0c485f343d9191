#include "ops/call.h"

const pn_operator pn_error_operators[] = {
    {0},
};
