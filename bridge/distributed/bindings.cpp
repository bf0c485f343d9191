#include "bindings.h"

#include <torch/csrc/utils/pybind.h>

#include "../device.h"
#include "backend.h"
#include "links.h"
#include "neighbors.h"

namespace ponte {
namespace {

int chip_id() {
    use_device();
    int id = -1;
    check(pn_chip_id(resolve_device(-1), &id));
    return id;
}

bool stages_always() {
    pn_collective_policy policy = PN_COLLECTIVES_AUTO;
    check(pn_read_collective_policy(&policy));
    return policy == PN_COLLECTIVES_STAGED;
}

} // namespace

void bind_distributed(py::module_ &module) {
    using Gloo = c10::intrusive_ptr<c10d::Backend>;
    py::class_<Links, std::shared_ptr<Links>>(module, "Links")
        .def(py::init<Gloo, const std::vector<int> &, const std::vector<int> &>());
    py::class_<Neighbors, std::shared_ptr<Neighbors>>(module, "Neighbors")
        .def(py::init<const std::string &, int, int>());
    module.def("create_group", [](const c10::intrusive_ptr<c10d::Store> &store, const Gloo &gloo,
                                  std::shared_ptr<Links> links,
                                  std::shared_ptr<Neighbors> neighbors, std::string why_unlinked) {
        return create_group(store, gloo,
                            {std::move(links), std::move(neighbors), std::move(why_unlinked)});
    });
    module.def("is_linked", is_linked);
    module.def("chip_id", chip_id);
    module.def("stages_always", stages_always);
    module.def("joins_other_ranks", joins_other_ranks);
    module.def("confine_thread", [] { pn_confine_thread(resolve_device(-1)); });
}

} // namespace ponte
