// What is known about each kind of chip: where its plugin is, what its compiler cannot take, and
// how its vendor's own PyTorch backend computes. docs/targets.md gives the source of each entry,
// and says which were ever run. The tables are static.
#ifndef PN_CHIPS_CHIP_H
#define PN_CHIPS_CHIP_H

#include "chips/limits.h"
#include "ponte/emulation.h"

// What the system's files and a vendor's variables show of its chips. Each may be NULL.
typedef struct pn_hardware {
    const char *device_files[3]; // globs; a chip is present if one matches
    // A glob with a match for each chip, and a file that says how many cores a chip has. Without
    // the second, a chip is one device.
    const char *chip_files, *cores_file;
    // It says how many cores make one device. Unset, a chip has at most the usual devices.
    const char *cores_per_device_variable;
    int usual_devices_per_chip;
    const char *vfio_vendor;      // each PCI function of this maker that VFIO offers is a device
    const char *visible_variable; // lists the devices that a process sees, as in "0,2-3"
    const char *hiding_variable;  // when it is set, only the plugin can count the devices
} pn_hardware;

// What a rank puts in one of its vendor's variables.
typedef enum pn_rank_value {
    PN_OWN_CHIP, // by the name that the vendor's list of visible chips has for it
    PN_OWN_RANK,
    PN_OWN_PORT,
    PN_ALL_ADDRESSES, // each rank's "host:port", with commas between them
    PN_FIRST_ADDRESS, // unless the user has set the variable
    PN_CHIP_COUNTS,   // "1,1,1" for three ranks
    PN_SLICE_BOUNDS,  // how the ranks' chips lie along each axis of their links
    PN_CHIP_BOUNDS,   // as many ones
    PN_ONE,
} pn_rank_value;

typedef struct pn_rank_variable {
    const char *name;
    pn_rank_value value;
} pn_rank_variable;

// The PN_SLICE_BOUNDS of so many devices on one machine.
typedef struct pn_slice_shape {
    int pci_device; // zero for any chip that no earlier row is for
    int devices;
    const char *bounds;
} pn_slice_shape;

// How a process is given one chip, and linked to the others of its job. Zeroed, it cannot be.
typedef struct pn_rank_setup {
    bool by_options;                   // of the client: visible_devices, node_id and num_nodes
    const pn_rank_variable *variables; // ends with {0}. No two processes can share such a chip
    const pn_slice_shape *shapes;      // ends with {0}
    // The first gives a slice's bounds. Unset, they are the product of the other two.
    const char *bounds_variables[3];
    const char *default_flag;  // as the vendor's own, for a rank that joins
    const char *unwanted_flag; // likewise
} pn_rank_setup;

// How a plugin is told of a chip that is not there. Zeroed, it cannot be.
typedef struct pn_topology {
    const char *name;
    const char *options[2][2];   // each a name and a text
    const char *variables[3][2]; // set before the plugin loads
    int compute_capability;
} pn_topology;

typedef struct pn_vendor {
    const char *name;    // as in PONTE_TARGET
    const char *install; // what to give pip
    const char *library; // a glob, below a folder of installed packages
    // Globs of the same kind, ending with NULL. The plugin asks for these libraries by name alone,
    // and so finds the copies that pip installed only if they have been loaded already.
    const char *const *dependencies;
    pn_hardware hardware;
    // The plugin may compile by running a program from PATH, which this pip package installs.
    const char *compiler_program, *compiler_package;
    const char *flags_variable; // changes what the compiler makes, so it is part of a cache key
    // This goes into that variable, unless the user has named the flag there, up to its '='.
    const char *default_flag;
    const char *deterministic_flag;  // it is turned on while PyTorch asks for determinism
    const char *unwanted_flag;       // it is turned off, unless XLA_FLAGS names it
    const char *device_count_option; // if it makes as many devices as it is asked for
    int cudnn_attention_capability;  // the least that has cuDNN's fused attention; zero for none
    bool wants_exact_sizes;      // of PJRT's structures, where other plugins also take larger ones
    bool prefers_quick_compiles; // it is asked for XLA's effort level O1, where O2 is the default
    bool preallocates;           // most of the chip's memory, unless told not to

    pn_rank_setup ranks;
    pn_topology absent_chip;
    pn_limits limits;
    pn_dialect dialect;
    pn_chip emulated; // it has no name if the chip cannot be emulated
} pn_vendor;

extern const pn_vendor pn_tpu, pn_trainium, pn_cuda, pn_rocm, pn_xla_cpu;
// For a plugin of any other name, which is taken to have every dtype.
extern const pn_vendor pn_unknown_vendor;

// In the order in which they are looked for. NULL past the last.
const pn_vendor *pn_vendor_at(int index);
const pn_vendor *pn_vendor_of(const pn_chip *chip);

#endif
