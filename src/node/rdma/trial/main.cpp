// rdma_trial DEVICE ADDRESS: tries honest and dishonest writes, and prints what became of each.
#include <algorithm>
#include <vector>

#include "node/rdma/transfer.hpp"

namespace {

using namespace linegate;
using namespace linegate::rdma;

template <class T>
T must(Expected<T> outcome) {
  if (outcome) return *std::move(outcome);
  fmt::print(stderr, "{}\n", outcome.error());
  std::exit(1);
}

/// A connected pair. One byte follows the region, to show an overrun.
struct Flow {
  Flow(Device& node, std::string_view tenant, std::size_t region_bytes, std::size_t payload_bytes)
      : memory(region_bytes + 1), payload(payload_bytes, '\0') {
    for (std::size_t at = 0; at < payload.size(); ++at) payload[at] = static_cast<char>(at % 251 + 1);
    writer = must(Writer::open(*must(Device::towards(node.port().endpoint)), payload));
    region = must(Region::open(node, tenant, {memory.data(), region_bytes}, writer->endpoint()));
    offer = Endpoint::parse(region->endpoint().text()).value();
    must(writer->connect(offer, protocol::dscp_line_b).map([] { return true; }));
  }

  void report(std::string_view name, const Expected<void>& written) const {
    const bool untouched = std::ranges::count(memory, 0) == std::ssize(memory);
    const bool landed = std::string_view{memory.data(), memory.size() - 1} == payload && memory.back() == 0;
    const bool heard = region && region->state() == Region::State::written;
    fmt::print("{}: {}, {}, {}\n", name, written ? "accepted" : "refused",
               landed      ? "landed"
               : untouched ? "untouched"
                           : "damaged",
               heard ? "heard" : "unheard");
  }

  std::vector<char> memory;
  std::string payload;
  std::unique_ptr<Writer> writer;
  std::unique_ptr<Region> region;
  Endpoint offer;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const auto node = must(Device::named(argv[1], protocol::Ip::parse(argv[2]).value()));
  constexpr std::size_t small = 100'000, large = 9'000'000;
  constexpr Duration patience = 2s;  // For a write that should fail: a device may leave it unanswered.

  Flow honest{*node, "acme", large, large};
  honest.report("during the flow", honest.writer->write(honest.offer, 1min));

  Flow late{*node, "acme", small, small};
  late.region.reset();
  late.report("after its end", late.writer->write(late.offer, patience));

  Flow next{*node, "acme", small, small};
  late.report("after its end, by the tenant's next flow", next.writer->write(late.offer, patience));

  Flow greedy{*node, "acme", small, small + 1};
  greedy.report("one byte too many", greedy.writer->write(greedy.offer, patience));

  Flow victim{*node, "acme", small, small};
  Flow other{*node, "globex", small, small};
  victim.report("with another tenant's key", other.writer->write(victim.offer, patience));
}
