// What the checks must know of each of PyTorch's operators.
#pragma once

#include <ATen/core/function_schema.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

namespace pkdb::operations {

enum class Role {
  kComputes,
  kMoves,      // It only arranges values, which may be anything if they come from `empty`.
  kCopies,     // The same, of one whole tensor, perhaps to another device or dtype.
  kAllocates,  // Its result holds no values yet.
  kReads,      // The host gets the values.
  kUnscales,   // GradScaler looks for an overflow.
  kSends,      // A collective. Its results are not there when it returns.
};

struct Operator {
  std::string name;  // "aten.log"
  Role role = Role::kComputes;
  bool is_foreach = false;  // Each place in its lists is an operation of its own.
  size_t results = 0;
  std::vector<bool> is_read;  // by argument
  std::vector<bool> is_written;
};

inline bool is_among(std::string_view name, std::string_view names) {
  return names.find(" " + std::string(name) + " ") != std::string_view::npos;
}

inline Role role_of(std::string_view space, std::string_view name) {
  if (space.find("c10d") != std::string_view::npos || space == "symm_mem") return Role::kSends;
  if (space != "aten") return Role::kComputes;
  if (name.ends_with('_')) name.remove_suffix(1);
  // `tolist` and `numpy` show only by their call of `resolve_neg`.
  if (is_among(name, " item _local_scalar_dense is_nonzero resolve_neg ")) return Role::kReads;
  if (name == "_amp_foreach_non_finite_check_and_unscale") return Role::kUnscales;
  if (name.starts_with("empty") || name.starts_with("new_empty") ||
      is_among(name,
               " resize resize_as _resize_output set set_data record_stream detach requires_grad squeeze "
               "unsqueeze t transpose swapaxes swapdims as_strided rename retain_grad _lazy_clone ")) {
    return Role::kAllocates;
  }
  if (is_among(name, " to _to_copy copy type_as ")) return Role::kCopies;
  constexpr std::string_view kMovers =
      " clone contiguous reshape reshape_as flatten ravel pin_memory _pin_memory _foreach_copy "
      "lift_fresh_copy "
      "cat concat concatenate stack hstack vstack dstack _chunk_cat split_with_sizes_copy repeat tile "
      "repeat_interleave flip roll pad constant_pad_nd index index_select gather take take_along_dim "
      "embedding "
      "masked_select masked_fill masked_scatter where index_put _index_put_impl index_copy index_fill put "
      "scatter slice_scatter select_scatter fill_diagonal tril triu flatten_dense_tensors ";
  return is_among(name, kMovers) ? Role::kMoves : Role::kComputes;
}

inline Operator describe_operator(const c10::FunctionSchema& schema) {
  const std::string_view whole = schema.name();
  const size_t colons = std::min(whole.find("::"), whole.size());
  const std::string_view space = whole.substr(0, colons);
  const std::string_view name = whole.substr(std::min(colons + 2, whole.size()));
  Operator found;
  found.name = std::string(space) + "." + std::string(name);
  found.role = role_of(space, name);
  found.is_foreach =
      name.starts_with("_foreach_") || name.starts_with("_fused_") || found.role == Role::kUnscales;
  found.results = schema.returns().size();
  const bool takes_only_a_shape = space == "aten" && (name.ends_with("_like") || name.starts_with("new_"));
  const size_t source = name == "copy_" ? 1 : 0;
  for (const c10::Argument& argument : schema.arguments()) {
    const bool is_unread = takes_only_a_shape || argument.is_out() ||
                           (found.role == Role::kCopies && found.is_read.size() != source);
    found.is_read.push_back(!is_unread);
    found.is_written.push_back(argument.alias_info() != nullptr && argument.alias_info()->isWrite());
  }
  return found;
}

}  // namespace pkdb::operations
