#include "targets/pjrt/hardware.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/integer.h"
#include "ponte/device.h"
#include "targets/pjrt/files.h"

// In decimal or hexadecimal. Zero if there is none.
static long number_in_file(const char *path) {
    FILE *file = fopen(path, "r");
    if (!file) return 0;
    char line[32];
    long number = fgets(line, sizeof line, file) ? strtol(line, NULL, 0) : 0;
    (void)fclose(file);
    return number;
}

// A container is shown all of the machine's functions, but is given the groups of only its own.
static bool can_use_vfio_group(const char *root, const char *function) {
    char path[PN_PATH_BYTES], group[PN_PATH_BYTES] = "";
    (void)snprintf(path, sizeof path, "%s/iommu_group", function);
    if (readlink(path, group, sizeof group - 1) <= 0) return false;
    int length = snprintf(path, sizeof path, "%s/dev/vfio/%s", root, pn_file_name(group));
    return length < (int)sizeof path && access(path, R_OK | W_OK) == 0;
}

static long number_of_function(const char *function, const char *file) {
    char path[PN_PATH_BYTES];
    (void)snprintf(path, sizeof path, "%s/%s", function, file);
    return number_in_file(path);
}

// `*device` gets the PCI device number of one of them.
static int count_vfio_functions(const char *root, const char *vendor, bool only_usable,
                                int *device) {
    if (!vendor) return 0;
    glob_t functions = pn_find_files(root, "/sys/bus/pci/drivers/vfio-pci/*:*");
    int count = 0;
    for (size_t i = 0; i < functions.gl_pathc; i++) {
        const char *function = functions.gl_pathv[i];
        if (number_of_function(function, "vendor") != strtol(vendor, NULL, 0) ||
            (only_usable && !can_use_vfio_group(root, function)))
            continue;
        *device = (int)number_of_function(function, "device");
        count++;
    }
    globfree(&functions);
    return count;
}

int pn_hardware_pci_device(const pn_hardware *hardware, const char *root) {
    int device = 0;
    count_vfio_functions(root, hardware->vfio_vendor, false, &device);
    return device;
}

bool pn_hardware_is_present(const pn_hardware *hardware, const char *root) {
    for (int i = 0; i < PN_LENGTH(hardware->device_files); i++)
        if (pn_file_exists(root, hardware->device_files[i])) return true;
    return count_vfio_functions(root, hardware->vfio_vendor, false, &(int){0}) > 0;
}

static const char *setting_of(const char *variable) { return variable ? getenv(variable) : NULL; }

static int64_t devices_per_chip(const pn_hardware *hardware, const char *root) {
    if (!hardware->cores_file) return 1;
    glob_t files = pn_find_files(root, hardware->cores_file);
    int64_t cores = files.gl_pathc > 0 ? number_in_file(files.gl_pathv[0]) : 0;
    globfree(&files);
    if (cores <= 0 || cores > PN_MAX_DEVICES) return 0;
    const char *setting = setting_of(hardware->cores_per_device_variable);
    if (!setting) return pn_least(cores, hardware->usual_devices_per_chip);
    long cores_per_device = strtol(setting, NULL, 10);
    return cores_per_device > 0 ? cores / cores_per_device : 0;
}

// Zero unless it is all numbers and ranges, and they name devices that are present.
static int64_t count_listed(const char *list, int64_t present) {
    for (int64_t count = 0; isdigit((unsigned char)*list);) {
        char *end;
        long first = strtol(list, &end, 10), last = first;
        if (*end == '-') last = strtol(end + 1, &end, 10);
        if (last < first || last >= present) return 0;
        count += last - first + 1;
        if (*end != ',') return *end || count > present ? 0 : count;
        list = end + 1;
    }
    return 0;
}

static int64_t count_present(const pn_hardware *hardware, const char *root) {
    glob_t chips = pn_find_files(root, hardware->chip_files);
    int64_t count = (int64_t)chips.gl_pathc * devices_per_chip(hardware, root) +
                    count_vfio_functions(root, hardware->vfio_vendor, true, &(int){0});
    globfree(&chips);
    return count;
}

int pn_hardware_count_devices(const pn_hardware *hardware, const char *root) {
    if (setting_of(hardware->hiding_variable)) return 0;
    int64_t count = count_present(hardware, root);
    const char *list = setting_of(hardware->visible_variable);
    return (int)pn_least(list ? count_listed(list, count) : count, PN_MAX_DEVICES);
}

// Counts the chips in a list of names, numbers and ranges, and appends the one at `position`.
static int64_t walk_list(const char *list, int64_t position, pn_text *name) {
    int64_t count = 0;
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        char *end;
        long first = strtol(list, &end, 10), last = first;
        bool is_number = isdigit((unsigned char)*list) && first < INT32_MAX;
        if (is_number && *end == '-') last = pn_least(strtol(end + 1, &end, 10), INT32_MAX);
        int64_t size = is_number ? pn_greatest(last - first + 1, 0) : 1, offset = position - count;
        if (offset >= 0 && offset < size && is_number) pn_put(name, "%ld", first + (long)offset);
        if (offset == 0 && !is_number) pn_put(name, "%.*s", (int)length, list);
        count += size;
    }
    return count;
}

int pn_hardware_name_chip(const pn_hardware *hardware, const char *root, int wanted,
                          pn_text *name) {
    const char *list = setting_of(hardware->visible_variable);
    int64_t listed = list ? walk_list(list, -1, name) : 0;
    int64_t count = listed ? listed : count_present(hardware, root);
    int position = count ? (int)(wanted % count) : wanted;
    if (listed)
        walk_list(list, position, name);
    else
        pn_put(name, "%d", position);
    return position;
}
