#pragma once

#include <string>
#include <string_view>
#include <thread>

#include "common/loop/loop.hpp"
#include "gate/lab/host.hpp"

namespace linegate::lab {

/// Stands in for a model server, on a host's loopback. Its answer shows that the prompt came whole.
class Engine {
 public:
  static constexpr std::uint16_t port = 8001;

  explicit Engine(const Host& host);
  ~Engine();

  [[nodiscard]] static std::string answer_to(std::string_view prompt);

 private:
  loop::Loop loop_;
  std::jthread thread_;
};

}  // namespace linegate::lab
