// Lists of ATen operators' names, in one string with spaces between them. Nothing here owns memory.
#ifndef PN_BASE_NAMES_H
#define PN_BASE_NAMES_H

#include <stdbool.h>

// Whether the list has an operator's functional form: "add", for "aten::_foreach_add_".
bool pn_names_include(const char *names, const char *operator_name);

#endif
