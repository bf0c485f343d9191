// Everything that the bridge tells PyTorch's dispatcher. A registration lasts as long as its
// library.
#pragma once

#include <torch/library.h>

#include <set>
#include <string>
#include <vector>

namespace ponte {

// One that is never destroyed, since that would undo its registrations.
torch::Library &lasting_library(const char *name_space, c10::DispatchKey key);

// Each takes aten's library for PrivateUse1.
void register_lowerings(torch::Library &aten);
void register_tensor_basics(torch::Library &aten);
void register_attention(torch::Library &aten);
void register_encoder(torch::Library &aten);

// Each takes aten's library for AutogradPrivateUse1.
void register_data_swap(torch::Library &autograd);
void register_recurrent_cells(torch::Library &autograd);

void register_lstm(torch::Library &aten, torch::Library &autograd);

// For an operator of the namespace `ponte`, once its schema has been defined.
void register_own_lowering(const std::string &name);
void register_fallback(torch::Library &all_namespaces);
// Each layout takes a pass over every operator, so call this once, at the device's first use.
void register_other_layouts();
void register_autocast(torch::Library &aten, torch::Library &all_namespaces);

// The overloads that lowerings serve, such as "aten::add.Tensor".
const std::vector<std::string> &lowered_overloads();
// The signatures of the overloads that were not served because PyTorch has changed them.
const std::set<std::string> &unknown_signatures();
// Those that have been called since it last forgot them. A replay calls none.
std::vector<std::string> executed_operators(bool forgets);

} // namespace ponte
