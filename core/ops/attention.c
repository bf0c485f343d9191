#include "ops/call.h"

const pn_operator pn_attention_operators[] = {{0}};
