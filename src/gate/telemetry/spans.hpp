#pragma once

#include <fmt/format.h>

#include "gate/telemetry/recorder.hpp"

namespace linegate::telemetry {

/// The ids of a request's two spans: the gate's own, and the call to a backend within it.
[[nodiscard]] constexpr std::uint64_t server_span_of(store::RequestId id) noexcept { return id.high | 1; }
[[nodiscard]] constexpr std::uint64_t client_span_of(store::RequestId id) noexcept { return id.low | 1; }

/// Appends OTLP's `ExportTraceServiceRequest`, in binary Protobuf.
void encode_spans(fmt::memory_buffer& out, std::span<const Record> records, std::string_view service,
                  Duration wall_offset);

}  // namespace linegate::telemetry
