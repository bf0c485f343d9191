// Counting chips, in a made-up file system.
#include "scratch.h"
#include "targets/pjrt/hardware.h"

static path root;

static void put(const char *folder, const char *name, const char *contents) {
    write_file(joined(root.text, folder).text, name, contents);
}

static int count(const pn_vendor *vendor) {
    return pn_hardware_count_devices(&vendor->hardware, root.text);
}

static int count_with(const pn_vendor *vendor, const char *variable, const char *setting) {
    CHECK(setenv(variable, setting, 1) == 0);
    int devices = count(vendor);
    CHECK(unsetenv(variable) == 0);
    return devices;
}

static bool is_chip_of_rank(const pn_vendor *vendor, int rank, const char *expected) {
    pn_text name = {0};
    pn_hardware_name_chip(&vendor->hardware, root.text, rank, &name);
    bool is_right = name.data && strcmp(name.data, expected) == 0;
    pn_text_free(&name);
    return is_right;
}

static void test_a_ranks_chip(void) {
    CHECK(is_chip_of_rank(&pn_trainium, 5, "5") && is_chip_of_rank(&pn_tpu, 3, "1"));
    CHECK(setenv("NEURON_RT_VISIBLE_CORES", "1-3,7", 1) == 0);
    CHECK(is_chip_of_rank(&pn_trainium, 2, "3") && is_chip_of_rank(&pn_trainium, 3, "7"));
    CHECK(setenv("CUDA_VISIBLE_DEVICES", "GPU-89,GPU-12", 1) == 0);
    CHECK(is_chip_of_rank(&pn_cuda, 1, "GPU-12") && is_chip_of_rank(&pn_cuda, 2, "GPU-89"));
}

static void test_gpus(void) {
    CHECK(!pn_hardware_is_present(&pn_cuda.hardware, root.text));
    put("dev", "nvidiactl", "");
    CHECK(pn_hardware_is_present(&pn_cuda.hardware, root.text) && count(&pn_cuda) == 0);
    put("dev", "nvidia2", "");
    put("dev", "nvidia3", "");
    put("dev", "nvidia10", "");
    put("dev", "nvidia-uvm", "");
    CHECK(count(&pn_cuda) == 3);
    CHECK(count_with(&pn_cuda, "CUDA_VISIBLE_DEVICES", "2,0") == 2);
    const char *unclear[] = {
        "", "3", "-1", "0,", "1x", "2-1", "0-2,1", "GPU-8932f937", "0-99999999999999999999"};
    for (size_t i = 0; i < sizeof unclear / sizeof *unclear; i++)
        CHECKF(count_with(&pn_cuda, "CUDA_VISIBLE_DEVICES", unclear[i]) == 0, "%s", unclear[i]);
}

static void test_neuron(void) {
    const char *first_chip = "sys/devices/virtual/neuron_device/neuron0";
    put("dev", "neuron0", "");
    put("dev", "neuron1", "");
    CHECK(count(&pn_trainium) == 0); // with no count of cores
    put(first_chip, "core_count", "2\n");
    CHECK(count(&pn_trainium) == 4); // Trainium1
    put(first_chip, "core_count", "8\n");
    CHECK(count(&pn_trainium) == 8); // Trainium2 pairs its cores
    CHECK(count_with(&pn_trainium, "NEURON_LOGICAL_NC_CONFIG", "1") == 16);
    CHECK(count_with(&pn_trainium, "NEURON_LOGICAL_NC_CONFIG", "0") == 0);
    CHECK(count_with(&pn_trainium, "NEURON_RT_VISIBLE_CORES", "1-3,7") == 4);
    CHECK(count_with(&pn_trainium, "NEURON_RT_NUM_CORES", "2") == 0);
}

static void put_function(const char *address, const char *vendor, const char *group) {
    path folder = joined(joined(root.text, "sys/bus/pci/drivers/vfio-pci").text, address);
    write_file(folder.text, "vendor", vendor);
    CHECK(symlink(joined("../iommu_groups", group).text, joined(folder.text, "iommu_group").text) ==
          0);
}

static void test_tpus(void) {
    put_function("0000:00:04.0", "0x8086\n", "0");
    put_function("0000:00:05.0", "0x1ae0\n", "1");
    put_function("0000:00:06.0", "0x1ae0\n", "2");
    put_function("0000:00:07.0", "0x1ae0\n", "3"); // which is another container's
    put("dev/vfio", "0", "");
    put("dev/vfio", "1", "");
    put("dev/vfio", "2", "");
    CHECK(count(&pn_tpu) == 2);
    CHECK(count_with(&pn_tpu, "TPU_VISIBLE_DEVICES", "1") == 1);
    CHECK(count_with(&pn_tpu, "TPU_VISIBLE_CHIPS", "0") == 0);
}

int main(void) {
    CHECK(clearenv() == 0);
    root = make_scratch();
    test_gpus();
    test_neuron();
    test_tpus();
    test_a_ranks_chip();
    CHECK(count(&pn_rocm) == 0 && count(&pn_unknown_vendor) == 0);
    remove_tree(root.text);
    return finish_tests();
}
