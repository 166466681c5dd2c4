#pragma once

#include <string_view>

namespace linegate::setup {

/// One of LiteLLM's providers that has an API which the gate speaks.
struct Provider {
  std::string_view name;          // What comes before the first slash of a model.
  std::string_view url;           // A setting, for a deployment with no `api_base`.
  std::string_view key_variable;  // What LiteLLM reads for one with no `api_key`.
  std::string_view path;          // What follows its `api_base`.
  bool is_resident = false;
};

/// Null for any other.
[[nodiscard]] const Provider* find_provider(std::string_view name) noexcept;
/// The provider that LiteLLM takes a model with no prefix to be of, as far as it is known here; or nothing.
[[nodiscard]] std::string_view provider_of_bare(std::string_view model) noexcept;

}  // namespace linegate::setup
