// LaunchRecorder: what every launch pays under pkdb, which is why it is in C++. It runs under the GIL.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "python/launch_arguments.hpp"
#include "python/reporter.hpp"
#include "ring/launch_ring.hpp"
#include "support/error.hpp"
#include "support/json.hpp"

namespace pkdb::python {
namespace nb = nanobind;
namespace {

// Code made by exec has ever new file names.
constexpr size_t kMostKnownFiles = 4096;
constexpr size_t kKnownSites = 251;

class LaunchRecorder {
 public:
  LaunchRecorder(int fd, nb::callable locate) : locate_(std::move(locate)) {
    struct stat status = {};
    if (fstat(fd, &status) != 0) fail_errno("cannot use the launch ring");
    if (static_cast<size_t>(status.st_size) < kRingFileBytes) fail("the launch ring is too small");
    void* memory = mmap(nullptr, kLaunchRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) fail_errno("cannot map the launch ring");
    ring_ = static_cast<char*>(memory);
  }
  LaunchRecorder(const LaunchRecorder&) = delete;
  LaunchRecorder& operator=(const LaunchRecorder&) = delete;
  ~LaunchRecorder() { munmap(ring_, kLaunchRingBytes); }

  // To a new supervisor's ring; with -1, to memory of its own.
  void move_to(int fd) {
    const int kind = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    if (mmap(ring_, kLaunchRingBytes, PROT_READ | PROT_WRITE, kind | MAP_FIXED, fd, 0) == MAP_FAILED)
      fail_errno("cannot map the launch ring");
    counts_.assign(counts_.size(), 0);
    tell_at_next_launch();
  }

  void look_inside(nb::type_object type, nb::tuple attributes) {
    arguments_.look_inside(std::move(type), std::move(attributes));
  }

  void describe_with(nb::type_object type, nb::callable describe) {
    arguments_.describe_with(std::move(type), std::move(describe));
  }

  bool all_contiguous() const { return arguments_.all_contiguous(); }

  void time_with(nb::object timer) { timer_ = std::move(timer); }

  void tell(nb::object listener) { listener_ = std::move(listener); }
  void tell_at_next_launch() { modules_told_ = -1; }

  nb::tuple counts() const {
    const uint64_t serial = serial_;
    const std::vector<uint64_t> counts = counts_;  // Making Python's objects may let other threads launch.
    nb::dict by_build;
    const auto builds = nb::cast<nb::dict>(builds_.attr("copy")());
    for (const auto item : builds) {
      const auto index = nb::cast<size_t>(item.second);
      by_build[item.first] = index < counts.size() ? counts[index] : 0;
    }
    return nb::make_tuple(serial, by_build);
  }

  // It is part of a cycle with the program's globals, whose destructors run at exit only if that is
  // collected.
  static int traverse(PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    const LaunchRecorder& recorder = *nb::inst_ptr<LaunchRecorder>(self);
    Py_VISIT(recorder.locate_.ptr());
    Py_VISIT(recorder.timer_.ptr());
    Py_VISIT(recorder.listener_.ptr());
    return recorder.arguments_.traverse(visit, arg);
  }

  uint64_t begin(const nb::tuple& kernel, int64_t count, const nb::tuple& policy, const nb::dict& arguments,
                 const nb::str& prefix, const nb::str& detail, const nb::str& kind) {
    if (kernel.size() != 6 || policy.size() != 3) throw nb::type_error("not a kernel and a policy");
    flush_output();
    const uint64_t serial = count_launch(kernel);
    LaunchEntry entry = open_entry(serial, kernel, count, detail, kind);
    write_policy(entry, policy);
    const std::string_view start = utf8_of(prefix);
    std::string prefixed;
    for (const auto item : arguments) {
      const std::string_view name = utf8_of(item.first);
      arguments_.write(entry, start.empty() ? name : prefixed.assign(start).append(name),
                       nb::borrow(item.second));
    }
    entry.publish();
    if (utf8_of(kernel[3]) == "cpu") {
      guarded_.push_back(serial);
      guard_kernel(utf8_of(kernel[4]) == "OpenMP", utf8_of(kernel[5]));
    }
    if (!timer_.is_none()) timer_.attr("begin")(serial, kernel, detail);
    return serial;
  }

  // Records a launch over a grid, and makes it: `launch(*given)`, where `given` starts with the grid's three
  // sizes and has the kernel's arguments from `leading` on. In one call, because a Triton launch is so short.
  nb::object launch_grid(nb::handle launch, const nb::tuple& given, const nb::tuple& kernel, int64_t count,
                         const nb::tuple& parameters, size_t leading, const nb::str& detail,
                         const nb::str& kind) {
    if (kernel.size() != 6 || given.size() < 3) throw nb::type_error("not a kernel and a grid");
    flush_output();
    const uint64_t serial = count_launch(kernel);
    LaunchEntry entry = open_entry(serial, kernel, count, detail, kind);
    const std::array<int64_t, 3> origin{};
    std::array<int64_t, 3> grid{};
    bool is_grid = true;
    for (size_t i = 0; i < grid.size(); ++i) is_grid = is_grid && nb::try_cast(given[i], grid[i]);
    if (is_grid) entry.policy("grid", origin, grid);
    for (size_t i = 0; i < parameters.size() && leading + i < given.size(); ++i)
      arguments_.write(entry, utf8_of(parameters[i]), given[leading + i]);
    entry.publish();
    if (!timer_.is_none()) timer_.attr("begin")(serial, kernel, detail);
    PyObject* const result = PyObject_Call(launch.ptr(), given.ptr(), nullptr);
    end_launch(ring_, serial);
    if (result == nullptr) throw nb::python_error();
    nb::object owned = nb::steal(result);
    if (!timer_.is_none()) timer_.attr("end")(serial);
    return owned;
  }

  void end(uint64_t serial) {
    if (std::erase(guarded_, serial) != 0) unguard_kernel();
    end_launch(ring_, serial);
    if (!timer_.is_none()) timer_.attr("end")(serial);
  }

  // The user's frames from this one outwards, as JSON, and those of them whose function has one of `names`.
  nb::tuple stack(nb::object frame, const nb::frozenset& names) {
    if (!frame.is_none() && !PyFrame_Check(frame.ptr())) throw nb::type_error("not a frame");
    std::string text;
    nb::list named;
    while (frame && !frame.is_none()) {
      auto* native = reinterpret_cast<PyFrameObject*>(frame.ptr());
      Site& site = site_of(native);
      if (!site.file.is_none()) {
        if (site.json.empty()) {
          site.json =
              dump_json(launches::HostFrame{std::string(site.frame.file), static_cast<int>(site.frame.line),
                                            std::string(site.frame.function)});
        }
        text.append(text.empty() ? "" : ",").append(site.json);
        if (names.contains(nb::handle(reinterpret_cast<PyCodeObject*>(site.code.ptr())->co_name)))
          named.append(frame);
      }
      frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(native)));
    }
    return nb::make_tuple(nb::bytes(text.data(), text.size()), named);
  }

  std::string read(size_t most) const { return dump_json(read_launches({ring_, kLaunchRingBytes}, most)); }

 private:
  // Returns its serial.
  uint64_t count_launch(const nb::tuple& kernel) {
    PyObject* const known = PyDict_GetItem(builds_.ptr(), kernel.ptr());
    const size_t index = known != nullptr ? PyLong_AsSize_t(known) : counts_.size();
    if (known == nullptr) {
      counts_.push_back(0);
      builds_[kernel] = index;
    }
    const Py_ssize_t modules = PyDict_Size(modules_.ptr());
    const bool has_news = std::exchange(modules_told_, modules) != modules || known == nullptr;
    if (has_news && !listener_.is_none()) listener_();
    ++counts_[index];
    return ++serial_;
  }

  LaunchEntry open_entry(uint64_t serial, const nb::tuple& kernel, int64_t count, const nb::str& detail,
                         const nb::str& kind) {
    LaunchEntry entry(ring_, serial,
                      {utf8_of(kernel[0]), utf8_of(kernel[1]), nb::cast<int64_t>(kernel[2]),
                       utf8_of(kernel[3]), utf8_of(kernel[4]), utf8_of(kernel[5])},
                      count);
    if (const std::string_view text = utf8_of(detail); !text.empty()) entry.detail(text);
    entry.kind(utf8_of(kind));
    write_stack(entry);
    return entry;
  }

  // If this kernel hangs or faults, the program has no later chance to get its output in order.
  void flush_output() {
    const nb::object stream = nb::borrow(PyDict_GetItem(system_.ptr(), stdout_.ptr()));
    if (!stream || nb::steal(PyObject_CallMethodNoArgs(stream.ptr(), flush_.ptr())).is_valid()) return;
    if (PyErr_ExceptionMatches(PyExc_Exception) == 0) throw nb::python_error();
    PyErr_Clear();
  }

  static void write_policy(LaunchEntry& entry, const nb::tuple& policy) {
    try {
      entry.policy(utf8_of(policy[0]), SmallNumbers(policy[1]), SmallNumbers(policy[2]));
    } catch (const std::exception&) {
      return;  // the policy stays unknown; refusing a bad one is the framework's business
    }
  }

  // Where a frame stands. Finding its line takes time in proportion to the length of its function.
  struct Site {
    nb::object code;
    int instruction = 0;
    nb::object file;  // None if the frame is hidden
    LaunchingFrame frame;
    std::string json;  // of `frame`, once it has been asked for
  };

  void write_stack(LaunchEntry& entry) {
    // `locate` runs Python, and so lets other threads in: they find the lists taken, and make their own.
    std::vector<LaunchingFrame> frames = std::move(spare_frames_);
    std::vector<nb::object> files = std::move(spare_files_);
    nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
    while (frame) {
      auto* native = reinterpret_cast<PyFrameObject*>(frame.ptr());
      if (const Site& site = site_of(native); !site.file.is_none()) {
        frames.push_back(site.frame);
        files.push_back(site.file);
      }
      frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(native)));
    }
    entry.stack(frames);
    frames.clear();
    files.clear();
    spare_frames_ = std::move(frames);
    spare_files_ = std::move(files);
  }

  // It is good until Python next runs.
  Site& site_of(PyFrameObject* frame) {
    PyCodeObject* const code = PyFrame_GetCode(frame);
    const nb::object owned = nb::steal(reinterpret_cast<PyObject*>(code));
    const int instruction = PyFrame_GetLasti(frame);
    const size_t hash =
        reinterpret_cast<uintptr_t>(code) / alignof(std::max_align_t) + static_cast<size_t>(instruction);
    Site& site = sites_[hash % sites_.size()];
    while (!site.code.is(owned) || site.instruction != instruction) {
      nb::object file = located(code->co_filename);
      LaunchingFrame shown;
      if (!file.is_none()) shown = {utf8_of(file), PyFrame_GetLineNumber(frame), utf8_of(code->co_name)};
      // Dropping this may run Python too, and another thread may then take the place.
      const Site replaced = std::exchange(site, {owned, instruction, std::move(file), shown});
    }
    return site;
  }

  nb::object located(nb::handle filename) {
    if (PyObject* known = PyDict_GetItem(files_.ptr(), filename.ptr())) return nb::borrow(known);
    if (files_.size() >= kMostKnownFiles) files_.clear();
    nb::object file = locate_(filename);
    files_[filename] = file;
    return file;
  }

  char* ring_ = nullptr;
  uint64_t serial_ = 0;
  std::vector<uint64_t> guarded_;  // the CPU launches that are running
  nb::callable locate_;
  nb::object timer_ = nb::none();
  nb::object listener_ = nb::none();
  nb::dict builds_;  // an index into `counts_` for each
  std::vector<uint64_t> counts_;
  nb::object modules_ = nb::borrow(PyImport_GetModuleDict());
  Py_ssize_t modules_told_ = -1;  // how many there were
  nb::dict files_;
  std::array<Site, kKnownSites> sites_;
  std::vector<LaunchingFrame> spare_frames_;
  std::vector<nb::object> spare_files_;
  nb::object system_ = nb::module_::import_("sys").attr("__dict__");
  nb::object stdout_ = nb::steal(PyUnicode_InternFromString("stdout"));
  nb::object flush_ = nb::steal(PyUnicode_InternFromString("flush"));
  ArgumentWriter arguments_;
};

}  // namespace

void bind_launch_recorder(nb::module_& module) {
  // The agent's recorder lives until the process ends, inside the frameworks' hooks.
  nb::set_leak_warnings(false);
  module.attr("LAUNCH_RING_BYTES") = kRingFileBytes;
  static const std::array<PyType_Slot, 2> kSlots{
      {{Py_tp_traverse, reinterpret_cast<void*>(&LaunchRecorder::traverse)}}};
  nb::class_<LaunchRecorder>(module, "LaunchRecorder", nb::type_slots(kSlots.data()))
      .def(nb::init<int, nb::callable>())
      .def("move_to", &LaunchRecorder::move_to)
      .def("look_inside", &LaunchRecorder::look_inside)
      .def("describe_with", &LaunchRecorder::describe_with)
      .def_prop_ro("all_contiguous", &LaunchRecorder::all_contiguous)
      .def("time_with", &LaunchRecorder::time_with, nb::arg().none())
      .def("tell", &LaunchRecorder::tell)
      .def("tell_at_next_launch", &LaunchRecorder::tell_at_next_launch)
      .def("counts", &LaunchRecorder::counts)
      .def("begin", &LaunchRecorder::begin)
      .def("launch_grid", &LaunchRecorder::launch_grid)
      .def("end", &LaunchRecorder::end)
      .def("stack", &LaunchRecorder::stack, nb::arg().none(), nb::arg())
      .def("read", &LaunchRecorder::read);
}

}  // namespace pkdb::python
