#include "fabric/watchdog/outline.hpp"

#include <sys/mman.h>

#include "common/base/invariant.hpp"
#include "fabric/dialect/json_text.hpp"
#include "fabric/protocol/stamp.hpp"

namespace linegate::watchdog {
namespace {

/// Address space alone: nothing reads it.
std::string_view zeros(std::uint64_t bytes) {
  static void* const region =
      mmap(nullptr, outlined_bytes_max, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (region == MAP_FAILED) throw std::bad_alloc{};
  INVARIANT(bytes <= outlined_bytes_max);
  return {static_cast<const char*>(region), bytes};
}

}  // namespace

std::optional<protocol::Outline> outline_of(const dialect::RequestFacts& facts) {
  if (!can_flow(facts.endpoint) || facts.model.size() > protocol::Outline::model_bytes_max) return {};
  Buffer storage;
  protocol::Outline outline{.model = protocol::domain_of(dialect::unescaped(facts.model, storage)),
                            .output = facts.output_limit,
                            .choices = facts.choices,
                            .prompts = facts.prompts,
                            .images = facts.images,
                            .image_bytes = facts.image_bytes};
  // The gate keeps a tool loop on the backend that began it, and knows the loop by its text.
  if (outline.model == "auto" && facts.in_tool_loop) return {};
  if (!outline.is_possible(facts.body.size())) return {};
  return outline;
}

dialect::RequestFacts facts_in(const protocol::Outline& outline, dialect::Endpoint endpoint, std::uint64_t bytes) {
  return {.endpoint = endpoint,
          .body = zeros(bytes),
          .output_limit = outline.output,
          .choices = outline.choices,
          .prompts = outline.prompts,
          .images = static_cast<std::uint32_t>(outline.images),
          .image_bytes = outline.image_bytes};
}

bool covers(const protocol::Outline& outline, std::uint64_t bytes, const dialect::RequestFacts& facts) {
  const auto found = outline_of(facts);
  const dialect::RequestFacts admitted = facts_in(outline, facts.endpoint, bytes);
  return found && found->model == outline.model && found->output == outline.output &&
         facts.choices <= outline.choices && facts.prompts <= outline.prompts &&
         facts.input_tokens_max() <= admitted.input_tokens_max() &&
         facts.input_tokens_likely() <= admitted.input_tokens_likely();
}

}  // namespace linegate::watchdog
