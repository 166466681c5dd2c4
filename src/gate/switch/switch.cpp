#include "gate/switch/switch.hpp"

#include <algorithm>
#include <atomic>
#include <thread>

#include "gate/switch/driver.hpp"

namespace linegate::switching {

Expected<std::unique_ptr<Switch>> Switch::open(const Settings& settings, std::function<void(const Event&)> on_event) {
  auto driver = settings.kind == Kind::p4 ? p4_driver(settings) : ebpf_driver(settings);
  if (!driver) return unexpected(driver.error());
  return open_table(settings, std::move(*driver), std::move(on_event));
}

Expected<void> Switch::clear(const Settings& settings) {
  if (settings.kind != Kind::p4) return detach_ebpf(settings);
  const auto driver = p4_driver(settings);
  if (!driver) return unexpected(driver.error());
  const auto found = (*driver)->connect();
  if (!found) return unexpected(found.error());
  std::vector<Change> changes;
  for (const auto& guard : found->guards) changes.push_back({.what = guard, .erase = true});
  for (const auto& entry : found->entries) changes.push_back({.what = entry, .erase = true});
  (*driver)->write(changes);
  const auto left = std::ranges::count_if(changes, [](const Change& change) { return change.refusal.has_value(); });
  if (left > 0) return failure("switch {}: {} entries could not be removed", settings.p4.url, left);
  return {};
}

loop::Task<Switch::Added> Switch::add(loop::Waiter& waiter, const Flow& flow) {
  struct Answer {
    Added added;
    std::atomic<bool> given = false;
  };
  const auto answer = std::make_shared<Answer>();
  add(flow, [answer, wake = waiter.waker(), asker = std::this_thread::get_id()](Added added) {
    answer->added = added;
    answer->given = true;
    if (std::this_thread::get_id() != asker) wake();
  });
  while (!answer->given) {
    if (co_await waiter.wait(Instant::max()) == loop::Io::ok) continue;
    remove(flow.id);
    co_return unexpected(Refusal::failed);
  }
  co_return answer->added;
}

}  // namespace linegate::switching
