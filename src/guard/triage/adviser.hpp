#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "common/files/yaml.hpp"
#include "common/http/client.hpp"
#include "guard/triage/advice.hpp"

namespace linegate::triage {

struct Config {
  std::optional<http::Origin> origin;  // With none, only the local rules advise.
  std::string key;
  std::string model;
  std::string extra = "{}";
  bool stamp = false;
  Duration timeout = 30s;
  Duration hold = 60s;     // How long advice lasts.
  Duration summary = 60s;  // How often one is sent. Zero is never.
};

/// Reads the `triage` section. Throws `files::BadSetting`.
[[nodiscard]] Config read_config(const files::Setting& triage);

/// Turns situations into advice: the local rules' at once, and then the model's. It lives on one loop.
class Adviser {
 public:
  using OnAdvice = std::function<void(const Expected<Advice>&)>;
  /// Beyond this many waiting for the model, the oldest gets only the rules' advice.
  static constexpr std::size_t waiting_max = 8;

  /// `config` must outlive it. A failure of the model reaches `on_advice` as a reason.
  Adviser(loop::Loop& loop, const Config& config, OnAdvice on_advice);
  /// Cancels the call under way.
  ~Adviser();

  void consider(const Situation& situation);
  [[nodiscard]] double damping(Instant now) const noexcept { return damper_.at(now); }

 private:
  void apply(const Expected<Advice>& advice);
  loop::Task<> work();
  loop::Task<Expected<Advice>> ask(Situation situation);

  const Config& config_;
  OnAdvice on_advice_;
  Damper damper_;
  std::deque<Situation> waiting_;
  http::Client client_;
  loop::Waiter waiter_;
  bool idle_ = true;
  loop::Task<> worker_;
};

}  // namespace linegate::triage
