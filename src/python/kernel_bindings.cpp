// The embedded runtime's translator, and the part of a launch that has to be fast: reading the arguments.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <climits>
#include <cstring>

#include "compiler/compiler.hpp"
#include "compiler/runtime/abi.hpp"

namespace pkdb::python {
namespace {

namespace nb = nanobind;
using pkrt::Word;

constexpr int kMaxViewRank = 8;

// An array in the form of pkdb.common.arrays.Array.
struct ArrayFacts {
  std::string_view dtype;
  std::string_view memory;
  std::string_view traits;
  Word address;
  Word item_size;
  int rank;
  const Word* shape;
  const Word* strides;  // bytes
};

// NumPy's name for a buffer's elements; empty unless they are plain numbers in this machine's byte order.
std::string_view buffer_dtype(const Py_buffer& buffer) {
  const std::string_view format = buffer.format;
  if (format == "Zf") return "complex64";
  if (format == "Zd") return "complex128";
  if (format.size() != 1) return {};
  constexpr std::string_view kLetters = "?bBhHiIlLqQfd";
  constexpr std::string_view kNames[] = {"bool",  "int8",   "uint8", "int16",  "uint16",  "int32",  "uint32",
                                         "int64", "uint64", "int64", "uint64", "float32", "float64"};
  const size_t found = kLetters.find(format[0]);
  return found == std::string_view::npos ? std::string_view() : kNames[found];
}

// One launch's arguments as words (runtime/abi.hpp), and a signature of their types that selects the kernel.
// It holds no Python object.
class KernelArguments {
 public:
  KernelArguments(const nb::dict& arguments, nb::handle numpy_array, nb::handle describe) {
    signature_.reserve(256);
    words_.reserve(32);
    for (const auto [name, value] : arguments) {
      signature_.append(nb::cast<std::string_view>(name)) += '\0';
      if (!add_number(value) && !add_numpy_array(value, numpy_array)) add_described(describe(value));
      signature_ += '\0';
    }
  }

  nb::bytes signature() const { return nb::bytes(signature_.data(), signature_.size()); }

  // Returns the sum's words, or (error, file, line).
  nb::object call(uintptr_t entry, const std::vector<Word>& policy, uintptr_t stream,
                  const nb::bytes& sum) const {
    pkrt::Call call{policy.data(), words_.data(), reinterpret_cast<void*>(stream)};
    std::memcpy(call.sum, sum.c_str(), std::min(sum.size(), sizeof call.sum));
    {
      const nb::gil_scoped_release unlocked;
      reinterpret_cast<pkrt::Entry>(entry)(&call);
    }
    if (call.error != nullptr)
      return nb::make_tuple(call.error, call.file == nullptr ? "" : call.file, call.line);
    return nb::bytes(call.sum, sizeof call.sum);
  }

 private:
  bool add_number(nb::handle value) {
    if (PyFloat_Check(value.ptr())) {
      signature_ += "float64";
    } else if (PyBool_Check(value.ptr())) {
      signature_ += "bool";
    } else if (PyLong_Check(value.ptr())) {
      int overflow = 0;
      const Word number = PyLong_AsLongAndOverflow(value.ptr(), &overflow);
      if (overflow != 0) return false;
      signature_ += number < INT_MIN || number > INT_MAX ? "int64" : "int32";
    } else {
      return false;
    }
    add_number_words(value);
    return true;
  }

  void add_number_words(nb::handle value) {
    if (PyFloat_Check(value.ptr())) {
      words_.push_back(std::bit_cast<Word>(PyFloat_AsDouble(value.ptr())));
    } else if (PyComplex_Check(value.ptr())) {
      words_.push_back(std::bit_cast<Word>(PyComplex_RealAsDouble(value.ptr())));
      words_.push_back(std::bit_cast<Word>(PyComplex_ImagAsDouble(value.ptr())));
    } else {
      words_.push_back(static_cast<Word>(PyLong_AsUnsignedLongMask(value.ptr())));
    }
  }

  bool add_numpy_array(nb::handle value, nb::handle numpy_array) {
    if (!value.type().is(numpy_array)) return false;
    Py_buffer buffer;
    if (PyObject_GetBuffer(value.ptr(), &buffer, PyBUF_RECORDS_RO) != 0) {
      PyErr_Clear();
      return false;
    }
    const std::string_view dtype = buffer_dtype(buffer);
    const bool usable = !dtype.empty() && buffer.ndim > 0;
    if (usable) {
      add_array({dtype, "host", buffer.readonly != 0 ? "r" : "", reinterpret_cast<Word>(buffer.buf),
                 buffer.itemsize, buffer.ndim, buffer.shape, buffer.strides});
    }
    PyBuffer_Release(&buffer);
    return usable;
  }

  // The reason why it cannot be passed, a number and its dtype, or an array.
  void add_described(const nb::object& described) {
    if (nb::isinstance<nb::str>(described)) return refuse(nb::cast<std::string_view>(described));
    const auto facts = nb::borrow<nb::tuple>(described);
    const auto text = [&](size_t i) { return nb::cast<std::string_view>(facts[i]); };
    if (facts.size() == 2) {
      signature_ += text(0);
      return add_number_words(facts[1]);
    }
    const auto shape = nb::cast<std::vector<Word>>(facts[5]);
    const auto strides = nb::cast<std::vector<Word>>(facts[6]);
    if (shape.size() != strides.size()) return refuse("has a different number of strides than of dimensions");
    add_array({text(0), text(1), text(2), static_cast<Word>(nb::cast<uintptr_t>(facts[3])),
               nb::cast<Word>(facts[4]), static_cast<int>(shape.size()), shape.data(), strides.data()});
  }

  void add_array(const ArrayFacts& array) {
    if (array.rank < 1 || array.rank > kMaxViewRank) {
      return refuse(fmt::format("has {} dimensions; a kernel's array has 1 to {}", array.rank, kMaxViewRank));
    }
    const Word alignment = array.dtype.starts_with("complex") ? array.item_size / 2 : array.item_size;
    bool aligned = array.address % alignment == 0;
    Word strides[kMaxViewRank];
    for (int axis = 0; axis < array.rank; ++axis) {
      // The stride of a dimension with one element is never used, and libraries put anything there.
      const bool matters = array.shape[axis] > 1;
      aligned = aligned && (!matters || array.strides[axis] % array.item_size == 0);
      strides[axis] = matters ? array.strides[axis] / array.item_size : 1;
    }
    if (!aligned) return refuse("has elements that are not aligned to their size; pass a copy of it");

    words_.push_back(array.address);
    words_.insert(words_.end(), array.shape, array.shape + array.rank);
    words_.insert(words_.end(), strides, strides + array.rank);
    const int last = array.rank - 1;
    const char unit_axis = strides[last] == 1 ? static_cast<char>('0' + last) : strides[0] == 1 ? '0' : '-';
    signature_.append(array.dtype).append({' ', static_cast<char>('0' + array.rank), ' ', unit_axis, ' '});
    signature_.append(array.memory).append(" ").append(array.traits);
  }

  void refuse(std::string_view reason) { signature_.append("!").append(reason); }

  std::string signature_;
  std::vector<Word> words_;
};

}  // namespace

void bind_kernels(nb::module_& module) {
  const nb::handle refusal_type = PyErr_NewException("pkdb._core.KernelRefusal", nullptr, nullptr);
  module.attr("KernelRefusal") = refusal_type;
  module.def("translate_kernel", [refusal_type](std::string_view request) {
    try {
      const compiler::Translation translation = compiler::translate(request);
      return nb::make_tuple(translation.source, translation.used, translation.sum, translation.prints);
    } catch (const compiler::Refusal& refusal) {
      PyErr_SetObject(refusal_type.ptr(), nb::make_tuple(refusal.what(), refusal.file, refusal.line).ptr());
      throw nb::python_error();
    }
  });
  nb::class_<KernelArguments>(module, "KernelArguments")
      .def(nb::init<const nb::dict&, nb::handle, nb::handle>())
      .def("signature", &KernelArguments::signature)
      .def("call", &KernelArguments::call);
}

}  // namespace pkdb::python
