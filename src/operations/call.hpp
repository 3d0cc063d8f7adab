// An operation that is running: which of its arguments and results are tensors to follow.
#pragma once

#include <ATen/core/ivalue.h>

#include "operations/tester.hpp"

namespace pkdb::operations {

// Its operations are made by others on the tensors inside it, as a DTensor's or `vmap`'s are, or by none.
inline bool is_wrapper(const c10::TensorImpl& tensor) {
  using Key = c10::DispatchKey;
  constexpr c10::DispatchKeySet kWrappers(
      {Key::Python, Key::FuncTorchBatched, Key::FuncTorchGradWrapper, Key::Batched, Key::Functionalize});
  return tensor.key_set().has_any(kWrappers);
}

class Call {
 public:
  explicit Call(const Operator& what) { event.what = &what; }

  // Returns false if it is the operations inside this one that are to be checked.
  bool take_arguments(c10::ArrayRef<const c10::IValue> arguments) {
    const Operator& what = *event.what;
    bool has_wrapper = false;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const c10::IValue& argument = arguments[i];
      if (argument.isDouble()) note_number(argument.toDouble());
      for_each_tensor(argument, [&](c10::TensorImpl& tensor, int position) {
        has_wrapper = has_wrapper || is_wrapper(tensor);
        if (has_wrapper) return;
        if (what.is_written[i]) written_.push_back({held(tensor), position});
        what.is_read[i] ? read(tensor, position) : note_storage(tensor);
      });
    }
    return !has_wrapper;
  }

  void read(c10::TensorImpl& tensor, int position = -1) {
    note_storage(tensor);
    if (standing_of(tensor) != Standing::kTestable) return;
    if (tensor.is_wrapped_number()) {
      if (tensor.dtype() == c10::kDouble) note_number(*static_cast<const double*>(tensor.data()));
      return;
    }
    event.inputs.emplace_back(tensor, position);
    const Role role = event.what->role;
    if (role == Role::kReads || (role == Role::kCopies && tensor.is_cuda())) source_ = held(tensor);
  }

  void take_results(c10::ArrayRef<c10::IValue> results, bool in_backward) {
    if (event.what->role == Role::kReads) return source_ ? add_result(*source_, -1, false, false) : void();
    if (event.what->role == Role::kSends) return;
    for (const auto& [tensor, position] : written_) {
      const bool is_parameter = tensor->requires_grad() && at::Tensor(tensor).is_leaf();
      add_result(*tensor, position, is_parameter, false);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      for_each_tensor(results[i], [&](c10::TensorImpl& tensor, int position) {
        if (!is_view(tensor)) add_result(tensor, position, false, i != 0 && !in_backward);
      });
    }
  }

  bool is_view(const c10::TensorImpl& result) const {
    return !is_wrapper(result) && result.has_storage() &&
           std::ranges::find(storages_, result.unsafe_storage().unsafeGetStorageImpl()) != storages_.end();
  }

  void add_result(const c10::TensorImpl& tensor, int position, bool is_parameter, bool is_auxiliary) {
    const Standing standing = standing_of(tensor);
    has_untestable = has_untestable || standing == Standing::kUntestable;
    event.makes_integers =
        event.what->role == Role::kCopies && c10::isIntegralType(tensor.dtype().toScalarType(), false);
    if (standing != Standing::kTestable) return;
    event.results.push_back({Span(tensor, position), is_parameter, is_auxiliary});
    // A copy to the host may not have arrived yet.
    const bool is_on_its_way = source_ && tensor.is_cpu() && source_->dtype() == tensor.dtype();
    tested.push_back(is_on_its_way ? source_.get() : &tensor);
  }

  Event event;
  std::vector<const c10::TensorImpl*> tested;  // for each result
  bool has_untestable = false;

 private:
  enum class Standing { kNoNumbers, kTestable, kUntestable };
  using Held = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

  static Held held(c10::TensorImpl& tensor) { return Held::reclaim_copy(&tensor); }

  static Standing standing_of(const c10::TensorImpl& tensor) {
    const c10::ScalarType type = tensor.dtype().toScalarType();
    const bool is_real = c10::isFloatingType(type) || c10::isComplexType(type);
    if (!is_real || is_wrapper(tensor) || tensor.is_meta() || tensor._is_zerotensor())
      return Standing::kNoNumbers;
    if (!tensor.key_set().has(c10::DispatchKey::Dense) || tensor.is_nested() ||
        !(tensor.is_cpu() || tensor.is_cuda()))
      return Standing::kUntestable;
    // A storage may have been emptied under its tensor. The narrowest floats have no NaN or infinity.
    const bool has_numbers = tensor.numel() != 0 && tensor.has_storage() && tensor.storage().nbytes() != 0;
    return has_numbers && Tester::knows(type) ? Standing::kTestable : Standing::kNoNumbers;
  }

  template <class Visit>
  void for_each_tensor(const c10::IValue& value, Visit visit, int position = -1) const {
    if (value.isTensor() && value.toTensor().defined()) visit(*value.unsafeToTensorImpl(), position);
    if (!value.isList()) return;
    const c10::ArrayRef<c10::IValue> items = value.toListRef();
    for (size_t i = 0; i < items.size(); ++i)
      for_each_tensor(items[i], visit, event.what->is_foreach ? static_cast<int>(i) : -1);
  }

  void note_number(double number) {
    event.names[kNan] = event.names[kNan] || std::isnan(number);
    event.names[kInfinity] = event.names[kInfinity] || std::isinf(number);
  }

  void note_storage(const c10::TensorImpl& tensor) {
    if (!is_wrapper(tensor) && tensor.has_storage())
      storages_.push_back(tensor.unsafe_storage().unsafeGetStorageImpl());
  }

  std::vector<std::pair<Held, int>> written_;
  std::vector<const c10::StorageImpl*> storages_;  // of the arguments, only to compare
  Held source_;
};

}  // namespace pkdb::operations
