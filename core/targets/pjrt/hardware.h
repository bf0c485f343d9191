// Seeing and counting chips without opening them, which would keep them from other processes.
// `root` goes before every path, and is "" but in tests. Nothing here owns memory.
#ifndef PN_PJRT_HARDWARE_H
#define PN_PJRT_HARDWARE_H

#include "base/text.h"
#include "chips/chip.h"

bool pn_hardware_is_present(const pn_hardware *hardware, const char *root);
// How many devices the plugin would offer this process, or zero if only the plugin can tell.
int pn_hardware_count_devices(const pn_hardware *hardware, const char *root);
// Appends the vendor's name for one of the chips that this process may use, counting round if
// there are fewer, and gives that one's position among them.
int pn_hardware_name_chip(const pn_hardware *hardware, const char *root, int wanted, pn_text *name);
// The PCI device number of its chips, or zero.
int pn_hardware_pci_device(const pn_hardware *hardware, const char *root);

#endif
