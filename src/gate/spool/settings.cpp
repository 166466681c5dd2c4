#include "gate/spool/settings.hpp"

namespace linegate::spool {

Settings read_settings(const files::Setting& spool, const std::filesystem::path& data) {
  spool.allow({"path", "memory", "size", "tenant_size"});
  Settings settings{.folder = spool["path"] ? spool["path"].path() : data / "spool"};
  if (spool["memory"]) settings.memory_bytes = spool["memory"].bytes();
  if (spool["size"]) settings.bytes = spool["size"].bytes();
  settings.tenant_bytes = spool["tenant_size"] ? spool["tenant_size"].bytes() : settings.bytes / 2;
  if (settings.tenant_bytes > settings.bytes) {
    spool["tenant_size"].fail("spool.tenant_size is more than spool.size; lower it, or raise spool.size");
  }
  return settings;
}

}  // namespace linegate::spool
