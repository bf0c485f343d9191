#include "ops/call.h"

const pn_operator pn_solving_operators[] = {
    {0},
};
