// linegate._client: the C++ client, for linegate/client.py.

#include "client/client.hpp"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>

namespace {

namespace nb = nanobind;
using linegate::client::Client;
using linegate::client::Prepared;

// Letting go of the interpreter's lock and taking it back can cost more than stamping a smaller body.
constexpr std::size_t unlocked_bytes_min = 64 << 10;

std::unique_ptr<Client> open_client(std::string url, std::string key, const std::string& public_key,
                                    const std::string& ca, const std::string& cache, double refresh_s,
                                    bool answer_locally, std::size_t direct_bytes) {
  if (!(refresh_s > 0 && refresh_s < 1e9)) throw nb::value_error("refresh must be a number of seconds over 0");
  const auto period = std::chrono::ceil<linegate::Duration>(std::chrono::duration<double>{refresh_s});
  linegate::client::Options options{std::move(url), std::move(key), public_key, ca, cache, period, answer_locally};
  options.direct_bytes = direct_bytes;
  auto opened = Client::open(std::move(options));
  if (!opened) throw nb::value_error(opened.error().c_str());
  return std::move(*opened);
}

nb::tuple prepare(Client& client, std::string_view path, const nb::bytes& body, bool may_answer) {
  const std::string_view bytes{body.c_str(), body.size()};
  std::optional<nb::gil_scoped_release> unlocked;
  if (bytes.size() >= unlocked_bytes_min) unlocked.emplace();
  const Prepared prepared =
      client.prepare(path, bytes, may_answer ? Client::Answering::as_configured : Client::Answering::by_gate);
  unlocked.reset();
  const std::string_view reply = prepared.reply.view();
  return nb::make_tuple(prepared.stamp, prepared.audit, nb::bytes{reply.data(), reply.size()}, prepared.content_type,
                        prepared.template_id, prepared.flow_stamp);
}

/// Why it failed, or empty.
std::string refresh(Client& client) {
  const auto done = client.refresh();
  return done ? "" : done.error();
}

}  // namespace

NB_MODULE(_client, module) {
  nb::set_leak_warnings(false);
  module.def("open", open_client);
  nb::class_<Client>(module, "Client")
      .def("prepare", prepare)
      .def("pack_id", &Client::pack_id)
      .def("trouble", &Client::trouble)
      .def("refresh", refresh, nb::call_guard<nb::gil_scoped_release>());
}
