#include "gpu/device.hpp"

namespace linegate::gpu {

std::unique_ptr<Device> open_device(std::string_view /*uuid*/, std::uint64_t /*ceiling*/) {
  throw Failure{"this linegate was built without CUDA, and uses the CPU; build it with LINEGATE_CUDA=ON ./run build"};
}

}  // namespace linegate::gpu
