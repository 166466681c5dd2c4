#include "gate/switch/switch.hpp"

#include <atomic>
#include <thread>

#include "gate/switch/driver.hpp"

namespace linegate::switching {

Expected<std::unique_ptr<Switch>> Switch::open(const Settings& settings, std::function<void(const Event&)> on_event) {
  return failure("switch: no driver is built");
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
