#include "ahead.h"

#include <torch/csrc/utils/pybind.h>

#include "device.h"
#include "ponte/ahead.h"

namespace ponte {
namespace {

const pn_chip *chip_at(int index) {
    const pn_chip *chip = pn_chip_at(index);
    TORCH_CHECK_INDEX(chip, "there is no chip ", index);
    return chip;
}

void stand_in_for(int chip, const std::string &folder) {
    TORCH_CHECK(!is_started(), "the device has already started");
    static auto *const kept = new std::string; // never destroyed: the core borrows it to the end
    *kept = folder;
    pn_stand_in_for(chip_at(chip), kept->c_str());
}

class ChipCompiler {
public:
    ChipCompiler(int chip, const std::vector<std::string> &package_folders) {
        std::vector<const char *> folders(package_folders.size() + 1);
        std::ranges::transform(package_folders, folders.begin(), &std::string::c_str);
        const pn_status status = pn_chip_compiler_open(chip_at(chip), folders.data(), &compiler_);
        TORCH_CHECK(status == PN_OK, pn_error_message());
    }

    int64_t compile(const std::string &module, const std::string &options) const {
        int64_t bytes = 0;
        const pn_status status = pn_compile_for_chip(compiler_, module.data(), module.size(),
                                                     options.data(), options.size(), &bytes);
        TORCH_CHECK(status == PN_OK, pn_error_message());
        return bytes;
    }

private:
    pn_chip_compiler *compiler_ = nullptr;
};

} // namespace

void bind_ahead(py::module_ &module) {
    module.def("stand_in_for", stand_in_for);
    module.def("written_program_count", pn_written_program_count);
    module.def("written_program", [](int64_t number) {
        const pn_written_program written = pn_written_program_at(number);
        return std::pair(std::string(written.operators), written.resident_bytes);
    });
    py::class_<ChipCompiler>(module, "ChipCompiler")
        .def(py::init<int, const std::vector<std::string> &>())
        .def("compile", &ChipCompiler::compile);
}

} // namespace ponte
