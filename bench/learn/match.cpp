// Times the matcher alone: bench_learn_match CONFIG PROMPTS...
// For each file of prompts, one on a line, it prints the share that matched and the mean nanoseconds of one pass.

#include <fstream>
#include <string>
#include <vector>

#include "gate/learn/settings.hpp"

int main(int argc, char** argv) {
  using namespace linegate;
  const auto settings =
      argc > 1 ? files::read_settings(files::Setting::load(argv[1]), learn::read_settings) : failure("");
  if (!settings || !settings->written.common) return 2;
  for (int i = 2; i < argc; ++i) {
    std::ifstream file{argv[i]};
    std::vector<std::string> prompts;
    for (std::string prompt; std::getline(file, prompt);) prompts.push_back(prompt);
    double hits = 0;
    const auto began = std::chrono::steady_clock::now();
    for (const auto& prompt : prompts) {
      Buffer answer;
      hits += settings->written.common->answer(templates::Question{prompt}, answer) != nullptr;
    }
    const auto count = static_cast<double>(prompts.size());
    fmt::print("{} {}\n", hits / count, 1e9 * seconds_of(std::chrono::steady_clock::now() - began) / count);
  }
}
