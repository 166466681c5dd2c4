#include "gate/batch/settings.hpp"

namespace linegate::batch {

Settings read_settings(const files::Setting& batches) {
  batches.allow({"concurrency", "tenant_size", "keep", "window"});
  Settings settings;
  if (batches["concurrency"]) settings.concurrency = batches["concurrency"].integer(1, 1024);
  if (batches["tenant_size"]) settings.tenant_bytes = batches["tenant_size"].bytes();
  for (const auto& [key, value] : {std::pair{"keep", &settings.keep}, {"window", &settings.window}}) {
    if (batches[key]) *value = batches[key].duration();
    if (*value < 1s) batches[key].fail(fmt::format("batches.{} must be 1s or more", key));
  }
  return settings;
}

}  // namespace linegate::batch
