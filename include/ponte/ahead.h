// Compiling for a chip that is not there. One process runs the program on the host, which stands in
// for the chip and writes out its graphs. Another gives those to the chip's own compiler.
#ifndef PONTE_AHEAD_H
#define PONTE_AHEAD_H

#include "ponte/emulation.h"

PN_BEGIN_API

// Call before the devices start. The host then records, cuts and rewrites graphs as Ponte's target
// for that chip does, except that it pads none. It writes its Nth program into `folder`, as N.mlir
// and N.options. `folder` must last as long as the process.
void pn_stand_in_for(const pn_chip *chip, const char *folder);

typedef struct pn_written_program {
    int64_t resident_bytes; // the most that the device held when a run of it began
    char operators[256];    // the names of the first few, with spaces between them
} pn_written_program;

// Any thread may call these two.
int64_t pn_written_program_count(void);
pn_written_program pn_written_program_at(int64_t number);

// It lasts as long as the process.
typedef struct pn_chip_compiler pn_chip_compiler;

// It refuses if the plugin is in none of `package_folders`, which ends with NULL, or needs a chip.
pn_status pn_chip_compiler_open(const pn_chip *chip, const char *const *package_folders,
                                pn_chip_compiler **compiler);
// `*bytes_needed` is what a run takes beyond its inputs, or -1 if the plugin does not say.
pn_status pn_compile_for_chip(const pn_chip_compiler *compiler, const char *module,
                              size_t module_bytes, const char *options, size_t options_bytes,
                              int64_t *bytes_needed);

PN_END_API
#endif
