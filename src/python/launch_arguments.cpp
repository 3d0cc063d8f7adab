#include "python/launch_arguments.hpp"

#include <exception>

namespace pkdb::python {
namespace nb = nanobind;
namespace {

constexpr int kDeepestWrapper = 3;
constexpr size_t kMostDtypes = 256;

enum class ArgumentKind { kOther, kNumpy, kCupy, kTorch, kInteger, kReal, kBool };

// By the name of the type's native base, so that no library has to be imported and no class is held on to.
ArgumentKind kind_of_argument(nb::handle value) {
  for (const PyTypeObject* type = Py_TYPE(value.ptr()); type != nullptr; type = type->tp_base) {
    const std::string_view name = type->tp_name;
    if (name == "numpy.ndarray") return ArgumentKind::kNumpy;
    if (name.starts_with("torch._C.") && name.ends_with("TensorBase")) return ArgumentKind::kTorch;
    if (name.starts_with("cupy.") && name.find("ndarray") != std::string_view::npos)
      return ArgumentKind::kCupy;
    if (name == "numpy.integer") return ArgumentKind::kInteger;
    if (name == "numpy.floating") return ArgumentKind::kReal;
    if (name == "numpy.bool" || name == "numpy.bool_") return ArgumentKind::kBool;
  }
  return ArgumentKind::kOther;
}

void write_integer(LaunchEntry& entry, std::string_view name, nb::handle value) {
  int overflow = 0;
  const int64_t number = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow == 0) return entry.integer(name, number);
  entry.literal(name, utf8_of(nb::str(nb::handle(nb::int_(value)))));
}

}  // namespace

std::string_view utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes != nullptr) return {bytes, static_cast<size_t>(size)};
  PyErr_Clear();
  return "?";
}

SmallNumbers::SmallNumbers(nb::handle sequence, int64_t factor) {
  PyObject* items = sequence.ptr();
  if (!PyTuple_Check(items) && !PyList_Check(items))
    throw nb::type_error("expected a tuple or list of integers");
  if (static_cast<size_t>(PySequence_Fast_GET_SIZE(items)) > kMost)
    throw nb::value_error("too many dimensions");
  for (; static_cast<Py_ssize_t>(size_) < PySequence_Fast_GET_SIZE(items); ++size_) {
    const int64_t number = PyLong_AsLongLong(PySequence_Fast_GET_ITEM(items, size_));
    if (number == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
    numbers_[size_] = number * factor;
  }
}

SmallNumbers::SmallNumbers(std::span<const int64_t> numbers, int64_t factor) {
  if (numbers.size() > kMost) throw nb::value_error("too many dimensions");
  for (const int64_t number : numbers) numbers_[size_++] = number * factor;
}

void ArgumentWriter::look_inside(nb::type_object type, nb::tuple attributes) {
  wrappers_.emplace_back(std::move(type), std::move(attributes));
}

void ArgumentWriter::describe_with(nb::type_object type, nb::callable describe) {
  describers_.emplace_back(std::move(type), std::move(describe));
}

int ArgumentWriter::traverse(visitproc visit, void* arg) const {
  for (const auto& wrapper : wrappers_) Py_VISIT(wrapper.first.ptr());
  for (const auto& [type, describer] : describers_) {
    Py_VISIT(type.ptr());
    Py_VISIT(describer.ptr());
  }
  Py_VISIT(plain_tensor_type_.ptr());
  return 0;
}

void ArgumentWriter::write(LaunchEntry& entry, std::string_view name, nb::handle value) {
  try {
    if (describe(entry, name, value, 0)) return;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  } catch (const std::exception&) {
    // A sparse or symbolic tensor has no address or no strides. Its launch must go ahead all the same.
  }
  entry.unrecorded(name);
}

bool ArgumentWriter::describe(LaunchEntry& entry, std::string_view name, nb::handle value, int depth) {
  if (value.type().is(plain_tensor_type_) && write_exchanged(entry, name, value)) return true;
  PyObject* object = value.ptr();
  ArgumentKind kind = ArgumentKind::kOther;
  if (PyBool_Check(object)) {
    kind = ArgumentKind::kBool;
  } else if (PyLong_Check(object)) {
    kind = ArgumentKind::kInteger;
  } else if (PyFloat_Check(object)) {
    kind = ArgumentKind::kReal;
  } else {
    kind = kind_of_argument(value);
  }
  if (kind == ArgumentKind::kCupy || kind == ArgumentKind::kTorch) all_contiguous_ = false;
  switch (kind) {
    case ArgumentKind::kBool:
      entry.literal(name, PyObject_IsTrue(object) == 1 ? "True" : "False");
      return true;
    case ArgumentKind::kInteger:
      write_integer(entry, name, value);
      return true;
    case ArgumentKind::kReal:
      entry.real(name, PyFloat_AsDouble(object));
      return true;
    case ArgumentKind::kNumpy:
      write_numpy(entry, name, value);
      return true;
    case ArgumentKind::kCupy:
      write_cupy(entry, name, value);
      return true;
    case ArgumentKind::kTorch:
      write_torch(entry, name, value);
      return true;
    case ArgumentKind::kOther:
      break;
  }
  if (value.is_none() || (PyUnicode_CheckExact(object) && PyUnicode_GET_LENGTH(object) <= 64)) {
    entry.literal(name, utf8_of(nb::repr(value)));
    return true;
  }
  for (const auto& [type, describer] : describers_) {
    if (!PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr()))) continue;
    const nb::object parts = describer(value);
    const SmallNumbers shape(parts[2]);
    const SmallNumbers strides(parts[3]);
    entry.array(name,
                {nb::cast<uint64_t>(parts[0]), utf8_of(parts[1]), shape, strides, nb::cast<bool>(parts[4])});
    return true;
  }
  for (const auto& [type, attributes] : wrappers_) {
    if (depth == kDeepestWrapper ||
        !PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject*>(type.ptr()))) {
      continue;
    }
    for (const nb::handle attribute : attributes) {
      const nb::object inner = nb::getattr(value, attribute, nb::none());
      if (!inner.is_none()) return describe(entry, name, inner, depth + 1);
    }
  }
  return false;
}

std::string_view ArgumentWriter::dtype_of(nb::handle array) {
  const nb::object dtype = array.attr(dtype_);
  PyObject* known = PyDict_GetItem(dtype_names_.ptr(), dtype.ptr());
  if (known == nullptr) {
    if (dtype_names_.size() == kMostDtypes) dtype_names_.clear();
    const nb::object name = nb::str(nb::handle(dtype)).attr("removeprefix")("torch.");
    dtype_names_[dtype] = name;
    known = name.ptr();
  }
  return utf8_of(known);
}

void ArgumentWriter::write_numpy(LaunchEntry& entry, std::string_view name, nb::handle array) {
  const std::string_view dtype = dtype_of(array);
  Py_buffer view;
  // Without a format, which dtypes such as bfloat16 do not have.
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto rank = static_cast<size_t>(view.ndim);
  entry.array(name, {.address = reinterpret_cast<uint64_t>(view.buf),
                     .dtype = dtype,
                     .shape = {view.shape, rank},
                     .strides = {view.strides, rank},
                     .writable = view.readonly == 0});
  all_contiguous_ = all_contiguous_ && PyBuffer_IsContiguous(&view, 'A') != 0;
  PyBuffer_Release(&view);
}

void ArgumentWriter::write_cupy(LaunchEntry& entry, std::string_view name, nb::handle array) {
  const auto address = nb::cast<uint64_t>(array.attr(data_).attr(ptr_));
  const SmallNumbers shape(array.attr(shape_));
  const SmallNumbers strides(array.attr(strides_));
  entry.array(name, {address, dtype_of(array), shape, strides, true});
}

bool ArgumentWriter::write_exchanged(LaunchEntry& entry, std::string_view name, nb::handle tensor) {
  ExchangedTensor found{};
  if (describe_tensor_ == nullptr) return false;
  if (describe_tensor_(tensor.ptr(), &found) != 0) {
    PyErr_Clear();
    return false;
  }
  if (found.bits % 8 != 0 || found.lanes != 1 || found.strides == nullptr) return false;
  const auto rank = static_cast<size_t>(found.rank);
  const SmallNumbers strides({found.strides, rank}, found.bits / 8);
  const bool on_host =
      found.device_type == ExchangedTensor::kCpu || found.device_type == ExchangedTensor::kPinned;
  entry.array(name, {reinterpret_cast<uint64_t>(found.data) + found.byte_offset,
                     dtype_of(tensor),
                     {found.shape, rank},
                     strides,
                     !on_host});
  return true;
}

void ArgumentWriter::write_torch(LaunchEntry& entry, std::string_view name, nb::handle tensor) {
  // A subclass may have no memory of its own, or its own ideas about what lies where.
  if (!plain_tensor_type_ && std::string_view(Py_TYPE(tensor.ptr())->tp_name) == "Tensor") {
    plain_tensor_type_ = nb::borrow(tensor.type());
    describe_tensor_ = tensor_describer(plain_tensor_type_);
  }
  const auto address = nb::cast<uint64_t>(tensor.attr(data_ptr_)());
  const SmallNumbers shape(tensor.attr(shape_));
  const std::string_view dtype = dtype_of(tensor);
  if (dtype != last_dtype_) {
    last_element_size_ = nb::cast<int64_t>(tensor.attr(element_size_)());
    last_dtype_ = dtype;
  }
  const SmallNumbers strides(tensor.attr(stride_)(), last_element_size_);
  const bool on_device = !nb::cast<bool>(tensor.attr(is_cpu_));
  entry.array(name, {address, dtype, shape, strides, on_device});
}

}  // namespace pkdb::python
