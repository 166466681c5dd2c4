#include "gate/switch/driver.hpp"

#include <deque>
#include <map>
#include <random>
#include <set>

#include "common/files/file.hpp"
#include "gate/switch/p4/entities.hpp"
#include "gate/switch/p4/grpc.hpp"

namespace linegate::switching {
namespace {

using proto::bytes;
using proto::Message;
using proto::number;

// Field numbers and values, from version 1 of the P4Runtime specification.
constexpr int device_field = 1, election_field = 3, election_low = 2;
constexpr int arbitration_field = 1, arbitration_status = 4;
constexpr int updates_field = 4, update_type = 1, update_entity = 2;
constexpr int read_entities = 2, reply_entities = 1;
constexpr int get_type = 2, p4info_and_cookie = 2, got_config = 1;
constexpr int set_action = 4, verify_and_commit = 3, set_config = 5, config_p4info = 1, config_device = 2;
constexpr int status_code = 1, status_details = 3, any_value = 2, resource_exhausted = 8;
enum class Verb : std::uint8_t { insert = 1, modify, erase };

constexpr std::size_t updates_per_call = 512;
constexpr std::size_t pipeline_bytes_max = 256 << 20;
constexpr Duration arbitration_patience = 5s;

std::string update(Verb verb, const std::string& entity) {
  return bytes(updates_field, number(update_type, static_cast<int>(verb)) + bytes(update_entity, entity));
}

class P4Driver final : public Driver {
 public:
  explicit P4Driver(Settings settings)
      : settings_(std::move(settings)), channel_(settings_.p4), stream_(settings_.p4) {}

  [[nodiscard]] bool immediate() const noexcept override { return false; }

  Expected<Contents> connect() override {
    return become_primary()
        .and_then([&] { return find_pipeline(); })
        .and_then([&] { return prepare(); })
        .and_then([&] { return read_contents(); })
        .map_error([&](const std::string& why) { return about(why); });
  }

  void write(std::span<Change> changes) override {
    Batch batch;
    for (auto& change : changes) {
      // A switch may reorder the updates of one call, so two of one entry go in two calls.
      const auto* entry = std::get_if<Entry>(&change.what);
      const bool repeated = !entry || batch.places.contains(entry->place);
      if (repeated || batch.updates.size() >= updates_per_call) send(std::exchange(batch, {}));
      std::visit([&](const auto& what) { stage(what, change, batch); }, change.what);
    }
    send(batch);
  }

  std::vector<Counters> counters(std::span<const protocol::Place> places) override {
    std::string wanted;
    for (const auto& place : places) {
      if (slots_.contains(place)) wanted += bytes(read_entities, pipeline_.counter(slots_[place]));
    }
    auto counted = read_counters(wanted);
    std::vector<Counters> all;
    for (const auto& place : places) all.push_back(slots_.contains(place) ? counted[slots_[place]] : Counters{});
    return all;
  }

  Totals totals() override {
    auto counted = read_counters(bytes(read_entities, pipeline_.all_totals()));
    if (counted.empty()) return totals_;
    return totals_ = {counted[0].packets, counted[1].packets, counted[2].packets, counted[3].packets,
                      counted[4].packets};
  }

  Expected<std::vector<Report>> poll(Duration patience) override {
    const auto responses = stream_.receive(patience);
    if (!responses) return unexpected(about(responses.error().message));
    std::vector<Report> reports;
    for (const auto& encoded : *responses) {
      const Message response{encoded};
      if (is_backup(response)) return unexpected(about("another controller has taken over"));
      p4::take_reports(response, reports);
      if (const auto answer = p4::acknowledgement_of(response); !answer.empty()) stream_.send(answer);
    }
    return reports;
  }

  void wake() noexcept override { stream_.wake(); }

 private:
  struct Batch {
    std::vector<std::string> updates;
    std::vector<Change*> changes;  // One for each update.
    std::set<protocol::Place> places;

    void add(Change& change, Verb verb, const std::string& entity) {
      updates.push_back(update(verb, entity));
      changes.push_back(&change);
    }
  };

  [[nodiscard]] std::string about(std::string_view why) const {
    return fmt::format("switch {}: {}", settings_.p4.url, why);
  }
  [[nodiscard]] std::string device() const { return number(device_field, settings_.p4.device); }
  /// Every gate bids the same, so that a second one is turned away.
  [[nodiscard]] std::string as_primary() const { return device() + bytes(election_field, number(election_low, 1)); }
  static bool is_backup(Message response) {
    return response[arbitration_field][arbitration_status].number(status_code) != 0;
  }

  Expected<void> become_primary() {
    stream_.open("StreamChannel");
    stream_.send(bytes(arbitration_field, as_primary()));
    for (const auto end = std::chrono::steady_clock::now() + arbitration_patience;
         std::chrono::steady_clock::now() < end;) {
      const auto responses = stream_.receive(100ms);
      if (!responses && responses.error().code == grpc::Failure::unavailable)
        return unexpected(responses.error().message);
      if (!responses)
        return failure("{}; check switch.device, and that no other gate drives it", responses.error().message);
      for (const auto& response : *responses) {
        if (is_backup(Message{response})) return failure("another controller is in charge of it");
        if (!Message{response}[arbitration_field].empty()) return {};
      }
    }
    return failure("no answer from its P4Runtime server");
  }

  Expected<void> find_pipeline() {
    const auto got = channel_.call("GetForwardingPipelineConfig", device() + number(get_type, p4info_and_cookie));
    if (!got && got.error().code != grpc::Failure::failed_precondition) return unexpected(got.error().message);
    Expected<std::string> info;
    if (got && !got->empty()) info = std::string{Message{got->front()}[got_config][config_p4info].bytes()};
    if (info->empty()) info = install();
    if (!info) return unexpected(info.error());
    const auto pipeline = p4::Pipeline::of(Message{*info});
    if (!pipeline) {
      return failure("it runs a pipeline without {}, and Linegate replaces none; add linegate.p4's Admission to it",
                     pipeline.error());
    }
    pipeline_ = *pipeline;
    return {};
  }

  Expected<std::string> install() {
    if (settings_.p4.p4info.empty()) return failure("it has no pipeline; set switch.p4info and switch.pipeline");
    if (settings_.p4.wires.empty()) return failure("set switch.wires, or the pipeline would forward nothing");
    auto info = files::read_file(settings_.p4.p4info, pipeline_bytes_max);
    const auto program = files::read_file(settings_.p4.pipeline, pipeline_bytes_max);
    if (!info || !program) return info ? program : info;
    if (!p4::Pipeline::of(Message{*info})) {
      return failure("{} is not linegate.p4's P4Info in binary form, which p4c writes to a name that ends in .bin",
                     settings_.p4.p4info.string());
    }
    const auto config = bytes(set_config, bytes(config_p4info, *info) + bytes(config_device, *program));
    const auto set = channel_.call("SetForwardingPipelineConfig",
                                   as_primary() + number(set_action, verify_and_commit) + config, 2min);
    if (!set) return failure("it did not take the pipeline: {}", set.error().message);
    return info;
  }

  Expected<void> prepare() {
    const auto put = [&](const std::string& entity) {
      return channel_.call("Write", as_primary() + update(Verb::insert, entity)) ||
             channel_.call("Write", as_primary() + update(Verb::modify, entity));
    };
    if (!put(pipeline_.reports())) return failure("it will not send digests");
    for (const auto& [one, other] : settings_.p4.wires) {
      if (!put(pipeline_.wire(one, other)) || !put(pipeline_.wire(other, one))) {
        return failure("it will not wire port {} to port {}", one, other);
      }
    }
    return {};
  }

  Expected<void> read(const std::string& wanted, const std::function<void(Message)>& on_entity) {
    const auto replies = channel_.call("Read", device() + wanted);
    if (!replies) return failure("cannot be read: {}", replies.error().message);
    for (const auto& reply : *replies) {
      for (const auto entity : Message{reply}.each(reply_entities)) on_entity(entity);
    }
    return {};
  }

  /// Empty if the switch is out of reach, which `poll` reports.
  std::map<std::uint64_t, Counters> read_counters(const std::string& wanted) {
    std::map<std::uint64_t, Counters> counted;
    if (!wanted.empty()) std::ignore = read(wanted, [&](Message entity) { counted.insert(p4::counter_in(entity)); });
    return counted;
  }

  Expected<Contents> read_contents() {
    Contents contents;
    std::set<std::uint32_t> used;
    slots_.clear();
    free_slots_.clear();
    const auto flows = read(bytes(read_entities, p4::all_of_table(pipeline_.flows)), [&](Message entity) {
      contents.entries.push_back(p4::entry_in(entity));
      used.insert(slots_[contents.entries.back().place] = p4::slot_in(entity));
    });
    if (!flows) return unexpected(flows.error());
    for (std::uint32_t slot = 0; slot < pipeline_.slots; ++slot) {
      if (!used.contains(slot)) free_slots_.push_back(slot);
    }
    return read(bytes(read_entities, p4::all_of_table(pipeline_.guards)),
                [&](Message entity) { contents.guards.push_back(p4::guard_in(entity)); })
        .map([&] { return contents; });
  }

  void stage(const Entry& entry, Change& change, Batch& batch) {
    batch.places.insert(entry.place);
    if (change.erase) return batch.add(change, Verb::erase, pipeline_.flow(entry.place));
    if (free_slots_.empty()) {
      change.refusal = Refusal::full;
      return;
    }
    const std::uint32_t slot = slots_[entry.place] = free_slots_.front();
    free_slots_.pop_front();
    batch.add(change, Verb::modify, pipeline_.counter(slot));
    batch.add(change, Verb::insert, pipeline_.flow(entry, slot, ++tag_, settings_.idle));
  }

  void stage(const Guard& guard, Change& change, Batch& batch) const {
    batch.add(change, change.erase ? Verb::erase : Verb::insert, pipeline_.guard(guard));
  }

  void stage(const Meter& meter, Change& change, Batch& batch) const {
    batch.add(change, Verb::modify, pipeline_.meter(meter));
  }

  void send(const Batch& batch) {
    if (batch.updates.empty()) return;
    std::string request = as_primary();
    for (const auto& update : batch.updates) request += update;
    if (const auto written = channel_.call("Write", request); !written) {
      // There is an outcome for each update, unless the call failed as a whole.
      const auto outcomes = Message{written.error().details}.each(status_details);
      for (std::size_t at = 0; at < batch.changes.size(); ++at) {
        const auto code = at < outcomes.size() ? outcomes[at][any_value].number(status_code) : written.error().code;
        if (code != 0) batch.changes[at]->refusal = code == resource_exhausted ? Refusal::full : Refusal::failed;
      }
    }
    for (const Change* change : batch.changes) {
      const auto* entry = std::get_if<Entry>(&change->what);
      if (!entry || (!change->erase && !change->refusal)) continue;
      if (const auto freed = slots_.extract(entry->place)) free_slots_.push_back(freed.mapped());
    }
  }

  const Settings settings_;
  grpc::Channel channel_;
  grpc::Stream stream_;
  p4::Pipeline pipeline_;
  std::map<protocol::Place, std::uint32_t> slots_;
  std::deque<std::uint32_t> free_slots_;
  std::uint32_t tag_ = std::random_device{}();
  Totals totals_;
};

}  // namespace

Expected<std::unique_ptr<Driver>> p4_driver(const Settings& settings) { return std::make_unique<P4Driver>(settings); }

}  // namespace linegate::switching
