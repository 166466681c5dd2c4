#include "gate/switch/driver.hpp"

namespace linegate::switching {

Expected<std::unique_ptr<Driver>> ebpf_driver(const Settings&) {
  return failure("switch: this linegate was built without eBPF; install clang and libbpf-dev, and build it again");
}

Expected<void> detach_ebpf(const Settings& settings) { return unexpected(ebpf_driver(settings).error()); }

}  // namespace linegate::switching
