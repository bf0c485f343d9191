#include "ops/call.h"

const pn_operator pn_margin_operators[] = {
    {0},
};
