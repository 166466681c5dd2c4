// linegate.guard._native, over the C ABI. Arrays go through the buffer protocol, which costs a fraction of what a
// converted ndarray argument does.

#include <linegate/guard.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <string>

namespace nb = nanobind;
using namespace nb::literals;

namespace {

nb::object numpy(const char* name) { return nb::module_::import_("numpy").attr(name); }

/// Contiguous doubles: the object's own if it has them, else a converted copy. None is empty.
class Doubles {
 public:
  explicit Doubles(nb::handle source) {
    if (source.is_none() || borrow(source)) return;
    PyErr_Clear();
    if (!borrow(numpy("ascontiguousarray")(source, "float64"))) throw nb::python_error{};
  }
  Doubles(const Doubles&) = delete;
  Doubles& operator=(const Doubles&) = delete;
  ~Doubles() { PyBuffer_Release(&view_); }

  [[nodiscard]] double* data() const { return static_cast<double*>(view_.buf); }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(view_.len) / sizeof(double); }
  [[nodiscard]] bool has_width(std::size_t width) const {
    return view_.ndim > 0 && static_cast<std::size_t>(view_.shape[view_.ndim - 1]) == width;
  }

  /// Throws unless this is `rows` rows of `width`.
  void expect(const char* name, std::size_t rows, std::size_t width) const {
    if (size() == rows * width && has_width(width)) return;
    const auto shape = (rows == 1 ? "" : std::to_string(rows) + " rows of ") + std::to_string(width);
    throw nb::value_error((std::string{name} + " must be " + shape + " numbers").c_str());
  }

 private:
  bool borrow(nb::handle source) {
    if (PyObject_GetBuffer(source.ptr(), &view_, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) != 0) return false;
    if (std::strcmp(view_.format, "d") == 0) return true;
    PyBuffer_Release(&view_);
    return false;
  }

  Py_buffer view_{};
};

/// A time that cannot be one becomes one that the guard stops for.
std::int64_t nanoseconds_of(double seconds) {
  return std::abs(seconds) < 4e9 ? std::llrint(seconds * 1e9) : std::numeric_limits<std::int64_t>::min();
}

template <class Name>
nb::tuple names_of(const Name& name_at) {
  nb::list names;
  for (int i = 0; const char* name = name_at(i); ++i) names.append(nb::steal(PyUnicode_InternFromString(name)));
  return nb::tuple(names);
}

[[noreturn]] void raise(const lg_guard_error& error) {
  // The message may quote a file that is not UTF-8.
  const auto length = static_cast<Py_ssize_t>(std::strlen(error.message));
  PyErr_SetObject(PyExc_ValueError, nb::steal(PyUnicode_DecodeUTF8(error.message, length, "replace")).ptr());
  throw nb::python_error{};
}

/// Arrays for the outcome of many steps.
class Table {
 public:
  Table(std::size_t steps, std::size_t width)
      : width_(width),
        arrays_(nb::make_tuple(numpy("empty")(steps), numpy("empty")(nb::make_tuple(steps, width)),
                               numpy("empty")(nb::make_tuple(steps, 4)))),
        seconds_(arrays_[0]),
        values_(arrays_[1]),
        results_(arrays_[2]) {}

  [[nodiscard]] double* values(std::size_t step) const { return values_.data() + step * width_; }
  [[nodiscard]] nb::tuple arrays() const { return arrays_; }

  void set(std::size_t step, double seconds, const lg_guard_result& result) const {
    seconds_.data()[step] = seconds;
    double* cell = results_.data() + 4 * step;
    for (const std::int32_t number : {result.verdict, result.cause, result.joint, result.brakes}) *cell++ = number;
  }

 private:
  std::size_t width_;
  nb::tuple arrays_;
  Doubles seconds_, values_, results_;
};

class Config {
 public:
  explicit Config(nb::handle path) {
    lg_guard_error error;
    const nb::bytes name{nb::module_::import_("os").attr("fsencode")(path)};
    handle_.reset(lg_guard_config_load(name.c_str(), &error));
    if (!handle_) raise(error);
  }

  [[nodiscard]] const lg_guard_config* get() const { return handle_.get(); }
  [[nodiscard]] nb::tuple inputs() const {
    return names_of([&](int i) { return lg_guard_input_name(get(), i); });
  }
  [[nodiscard]] nb::tuple outputs() const {
    return names_of([&](int i) { return lg_guard_output_name(get(), i); });
  }

  [[nodiscard]] nb::list groups() const {
    nb::list all;
    lg_guard_group group;
    for (std::size_t i = 0; lg_guard_group_at(get(), i, &group); ++i) {
      all.append(nb::make_tuple(group.name, group.type, group.mode,
                                nb::slice(group.first_input, group.first_input + group.inputs),
                                nb::slice(group.first_output, group.first_output + group.outputs)));
    }
    return all;
  }

  [[nodiscard]] nb::list ranges(std::size_t group) const {
    nb::list all;
    double low = 0, high = 0;
    for (std::size_t i = 0; lg_guard_joint_range(get(), group, i, &low, &high); ++i)
      all.append(nb::make_tuple(low, high));
    return all;
  }

  [[nodiscard]] nb::tuple model(std::size_t index, nb::handle position, nb::handle velocity,
                                nb::handle acceleration) const {
    lg_guard_group group{};
    lg_guard_group_at(get(), index, &group);
    const std::size_t count = group.outputs;
    const Doubles q{position}, v{velocity}, a{acceleration};
    q.expect("position", 1, count);
    v.expect("velocity", 1, count);
    a.expect("acceleration", 1, count);
    const auto empty = numpy("empty");
    auto parts = nb::make_tuple(empty(nb::make_tuple(4, 4)), empty(nb::make_tuple(6, count)), empty(count));
    if (!lg_guard_group_model(get(), index, q.data(), v.data(), a.data(), Doubles{parts[0]}.data(),
                              Doubles{parts[1]}.data(), Doubles{parts[2]}.data())) {
      throw nb::value_error("only an arm has a model");
    }
    return parts;
  }

  [[nodiscard]] nb::tuple filter(nb::handle commands, nb::handle times, nb::handle start) const {
    const Doubles rows{commands}, seconds{times}, position{start};
    rows.expect("commands", seconds.size(), lg_guard_input_count(get()));
    struct Context {
      std::size_t width;
      std::optional<Table> table;
    } context{lg_guard_output_count(get())};
    // An exception from here ends the run, and comes back as its error.
    const auto receive = [](void* opaque, size_t step, size_t steps, double at, const double* safe,
                            lg_guard_result result) {
      auto& [width, table] = *static_cast<Context*>(opaque);
      if (step == 0) table.emplace(steps, width);
      std::memcpy(table->values(step), safe, width * sizeof(double));
      table->set(step, at, result);
      return 1;
    };
    lg_guard_error error;
    if (!lg_guard_filter(get(), seconds.data(), rows.data(), seconds.size(), position.data(), position.size(), receive,
                         &context, &error)) {
      raise(error);
    }
    return context.table->arrays();
  }

 private:
  std::unique_ptr<lg_guard_config, decltype(&lg_guard_config_free)> handle_{nullptr, lg_guard_config_free};
};

PyStructSequence_Field step_fields[] = {{"values", "The command to send"},
                                        {"verdict", "pass, limited or stop"},
                                        {"cause", "Why, or none"},
                                        {"joint", "The name of the output that the cause concerns, or None"},
                                        {"brakes", "Whether the robot's brakes must be engaged"},
                                        {}};
PyStructSequence_Desc step_description{"linegate.guard.Step", "The outcome of one step.", step_fields, 5};
PyTypeObject* step_type = nullptr;

class Guard {
 public:
  Guard(const Config& config, nb::handle start)
      : inputs_(lg_guard_input_count(config.get())),
        outputs_(lg_guard_output_count(config.get())),
        names_(config.outputs()),
        verdicts_(names_of(lg_guard_verdict_name)),
        causes_(names_of(lg_guard_cause_name)),
        last_(numpy("zeros")(outputs_)),
        copy_last_(last_.attr("copy")),
        safe_(last_) {
    const Doubles position{start};
    lg_guard_error error;
    handle_.reset(lg_guard_create(config.get(), position.data(), position.size(), &error));
    if (!handle_) raise(error);
  }

  nb::object step(nb::handle command, nb::handle position, double now, nb::handle velocity, std::optional<double> stamp,
                  std::optional<double> state_stamp) {
    const Doubles wanted{command}, q{position}, v{velocity};
    // A wrong shape is bad input like any other: the guard stops for it, and the caller still gets a command.
    static const double not_a_row = std::nan("");
    const bool has_rows = wanted.size() == 0 || wanted.has_width(inputs_);
    const lg_guard_command asked{has_rows ? wanted.data() : &not_a_row, has_rows ? wanted.size() : 1,
                                 nanoseconds_of(stamp.value_or(now))};
    const lg_guard_state state{q.data(), v.data(), !v.data() || v.size() == q.size() ? q.size() : 0,
                               nanoseconds_of(state_stamp.value_or(now))};
    const lg_guard_result result = lg_guard_step(handle_.get(), &asked, &state, nanoseconds_of(now), safe_.data());

    nb::object fields[] = {copy_last_(), verdicts_[result.verdict], causes_[result.cause],
                           result.joint < 0 ? nb::none() : nb::object{names_[result.joint]},
                           nb::bool_(result.brakes != 0)};
    auto outcome = nb::steal(PyStructSequence_New(step_type));
    if (!outcome.is_valid()) throw nb::python_error{};
    for (Py_ssize_t i = 0; i < 5; ++i) PyStructSequence_SetItem(outcome.ptr(), i, fields[i].release().ptr());
    return outcome;
  }

  nb::tuple steps(nb::handle commands, nb::handle positions, nb::handle times, nb::handle velocities) {
    const Doubles wanted{commands}, q{positions}, seconds{times}, v{velocities};
    const std::size_t count = seconds.size();
    wanted.expect("commands", count, inputs_);
    q.expect("positions", count, outputs_);
    if (v.data()) v.expect("velocities", count, outputs_);
    const Table table{count, outputs_};
    for (std::size_t k = 0; k < count; ++k) {
      const std::int64_t now = nanoseconds_of(seconds.data()[k]);
      const lg_guard_command asked{wanted.data() + k * inputs_, inputs_, now};
      const lg_guard_state state{q.data() + k * outputs_, v.data() ? v.data() + k * outputs_ : nullptr, outputs_, now};
      table.set(k, seconds.data()[k], lg_guard_step(handle_.get(), &asked, &state, now, table.values(k)));
    }
    return table.arrays();
  }

  void stop() { lg_guard_stop(handle_.get()); }

  bool reset(nb::handle position) {
    const Doubles q{position};
    q.expect("position", 1, outputs_);
    return lg_guard_reset(handle_.get(), q.data(), q.size()) != 0;
  }

 private:
  std::size_t inputs_, outputs_;
  nb::tuple names_, verdicts_, causes_;
  nb::object last_, copy_last_;
  Doubles safe_;
  std::unique_ptr<lg_guard, decltype(&lg_guard_destroy)> handle_{nullptr, lg_guard_destroy};
};

}  // namespace

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param)
  step_type = PyStructSequence_NewType(&step_description);
  if (!step_type) throw nb::python_error{};
  module.attr("Step") = nb::handle{reinterpret_cast<PyObject*>(step_type)};
  module.attr("VERDICTS") = names_of(lg_guard_verdict_name);
  module.attr("CAUSES") = names_of(lg_guard_cause_name);

  nb::class_<Config>(module, "Config")
      .def(nb::init<nb::handle>(), "path"_a)
      .def_prop_ro("inputs", &Config::inputs)
      .def_prop_ro("outputs", &Config::outputs)
      .def_prop_ro("period", [](const Config& self) { return lg_guard_period_ns(self.get()) / 1e9; })
      .def_prop_ro("command_period", [](const Config& self) { return lg_guard_command_period_ns(self.get()) / 1e9; })
      .def("_groups", &Config::groups)
      .def("_ranges", &Config::ranges)
      .def("_model", &Config::model)
      .def("_filter", &Config::filter, "commands"_a, "times"_a, "start"_a.none());

  nb::class_<Guard>(module, "Guard")
      .def(nb::init<const Config&, nb::handle>(), "config"_a, "start"_a)
      .def("step", &Guard::step, "command"_a.none(), "position"_a.none(), "now"_a, nb::kw_only(),
           "velocity"_a = nb::none(), "stamp"_a = nb::none(), "state_stamp"_a = nb::none())
      .def("_steps", &Guard::steps, "commands"_a, "positions"_a, "times"_a, "velocities"_a.none())
      .def("stop", &Guard::stop)
      .def("reset", &Guard::reset, "position"_a);
}
