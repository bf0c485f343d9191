#include "ops/call.h"

const pn_operator pn_factory_operators[] = {{0}};
