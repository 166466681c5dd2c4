#pragma once

#include <array>
#include <random>
#include <string>
#include <string_view>

/// Who sends what in the demonstration. The tenants are made up, and the prompts are model-written.
namespace linegate::demo {

struct Sender {
  std::string_view tenant;
  std::string_view agent;
  bool learns = false;
  int requests_a_minute = 0;  // 0: no limit.
};

enum Who : std::uint8_t { clinic, bank, shop, importer, studio, trial };
constexpr std::array<Sender, 6> senders{{
    {"demo-clinic", "triage"},
    {"demo-bank", "adviser"},
    {"demo-shop", "support", true},
    {"demo-shop", "importer", true},
    {"demo-studio", "coder"},
    {"demo-trial", "playground", false, 4},
}};

struct Call {
  Who who;
  std::string body;  // Of a chat completion.
  std::string stamp;
  bool hangs_up = false;  // Part of the way through its stream, which is waste.
};

[[nodiscard]] Call draw_call(std::mt19937& random);
/// Its stamp is false, so its agent is locked out.
[[nodiscard]] Call lying_call();

}  // namespace linegate::demo
