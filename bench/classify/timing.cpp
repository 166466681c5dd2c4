// bench_classify MODE PACK FILE labels the prompts of FILE one at a time on one thread.
// The modes fast, cascade and full print microseconds a prompt; answers prints both tiers' labels for each.

#include <chrono>

#include "common/base/time.hpp"
#include "fabric/onnx/model.hpp"

namespace {

using namespace linegate;
using classify::Answer;
using Rows = std::vector<classify::Example>;

/// Goes through all the rows, and again until 30 ms have passed.
template <class Label>
double microseconds_each(const Rows& rows, Label label) {
  const Instant start = std::chrono::steady_clock::now();
  Duration spent{};
  double count = 0;
  for (; spent < 30ms; spent = std::chrono::steady_clock::now() - start) {
    for (const auto& row : rows) label(row.text);
    count += static_cast<double>(rows.size());
  }
  return seconds_of(spent) * 1e6 / count;
}

template <class T>
T or_throw(Expected<T> result) {
  if (!result) throw std::runtime_error{result.error()};
  return std::move(*result);
}

void run(std::string_view mode, const classify::Pack& pack, const Rows& rows) {
  const auto encoder = mode == "fast" ? nullptr : or_throw(onnx::open_encoder(pack));
  if (mode == "answers") {
    for (const auto& row : rows) {
      const Answer fast = pack.label(row.text);
      const Answer full = or_throw(pack.label_fully(row.text, *encoder));
      fmt::print("{}\t{}\t{:d}\t{}\n", pack.name_of(fast.label), fast.score, fast.sure, pack.name_of(full.label));
    }
    return;
  }
  const bool full = mode == "full";
  const auto label = [&](std::string_view text) {
    if (full || (!pack.label(text).sure && encoder)) or_throw(pack.label_fully(text, *encoder));
  };
  fmt::print("{}\n", microseconds_each(rows, label));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error{"usage: bench_classify fast|cascade|full|answers PACK FILE"};
  run(argv[1], or_throw(classify::Pack::open(argv[2])), or_throw(read_examples(argv[3], classify::Columns::text)));
} catch (const std::runtime_error& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 2;
}
