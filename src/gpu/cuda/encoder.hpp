#pragma once

#include "gpu/device.hpp"

namespace linegate::gpu {

[[nodiscard]] std::unique_ptr<Encoder> make_encoder(int ordinal, const Model& model);

}  // namespace linegate::gpu
