// How each primitive is spelt, for both the writer and the reader of text. The table is static.
#ifndef PN_IR_SYNTAX_H
#define PN_IR_SYNTAX_H

#include "ir/primitive.h"

typedef enum pn_field_form {
    PN_FIELD_INTEGER,
    PN_FIELD_OPTION,  // an integer that is not written if it is zero
    PN_FIELD_REAL,    // a double
    PN_FIELD_LIST,    // every attribute
    PN_FIELD_SPATIAL, // one integer for each spatial axis
    PN_FIELD_STRING,  // as far as the next field
} pn_field_form;

typedef struct pn_field {
    const char *label;
    pn_field_form form;
    int word; // where it starts among the attributes
} pn_field;

enum { PN_MAX_VARIANT_NAMES = 6, PN_MAX_FIELDS = 6 };

typedef struct pn_syntax {
    const char *name, *variants[PN_MAX_VARIANT_NAMES]; // a variant with no name is not written
    int attribute_words;
    pn_field fields[PN_MAX_FIELDS + 1]; // ends with {0}
} pn_syntax;

// A PN_MAP goes by the name of its operation.
extern const pn_syntax pn_syntaxes[PN_PRIMITIVE_COUNT];
extern const char *const pn_map_names[PN_MAP_OP_COUNT];

#endif
