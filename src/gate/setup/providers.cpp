#include "gate/setup/providers.hpp"

#include <algorithm>
#include <array>

namespace linegate::setup {
namespace {

constexpr auto providers = std::to_array<Provider>({
    {"openai", "https://api.openai.com/v1", "OPENAI_API_KEY"},
    {"text-completion-openai", "https://api.openai.com/v1", "OPENAI_API_KEY"},
    {"anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "/v1"},
    {"azure", "${AZURE_API_BASE}", "AZURE_API_KEY", "/openai/v1"},
    {"cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"},
    {"deepinfra", "https://api.deepinfra.com/v1/openai", "DEEPINFRA_API_KEY"},
    {"deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"},
    {"fireworks_ai", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"},
    {"gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "/v1beta/openai"},
    {"groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY"},
    {"litellm_proxy", "${LITELLM_PROXY_API_BASE}", "LITELLM_PROXY_API_KEY"},
    {"mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"},
    {"moonshot", "https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"},
    {"nebius", "https://api.tokenfactory.nebius.com/v1", "NEBIUS_API_KEY"},
    {"nvidia_nim", "https://integrate.api.nvidia.com/v1", "NVIDIA_NIM_API_KEY"},
    {"openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"},
    {"sambanova", "https://api.sambanova.ai/v1", "SAMBANOVA_API_KEY"},
    {"together_ai", "https://api.together.ai/v1", "TOGETHERAI_API_KEY"},
    {"xai", "https://api.x.ai/v1", "XAI_API_KEY"},
    {.name = "hosted_vllm", .url = "${HOSTED_VLLM_API_BASE}", .is_resident = true},
    {.name = "llamafile", .url = "http://127.0.0.1:8080/v1", .is_resident = true},
    {.name = "lm_studio", .url = "${LM_STUDIO_API_BASE}", .is_resident = true},
    {.name = "ollama", .url = "http://localhost:11434", .path = "/v1", .is_resident = true},
    {.name = "ollama_chat", .url = "http://localhost:11434", .path = "/v1", .is_resident = true},
    {.name = "openai_like", .url = "${OPENAI_LIKE_API_BASE}", .is_resident = true},
});

}  // namespace

const Provider* find_provider(std::string_view name) noexcept {
  const auto* const found = std::ranges::find(providers, name, &Provider::name);
  return found == providers.end() ? nullptr : found;
}

std::string_view provider_of_bare(std::string_view model) noexcept {
  constexpr std::array openai{"gpt-", "chatgpt-", "o1", "o3", "o4", "ft:", "text-embedding-3", "text-embedding-ada"};
  if (std::ranges::any_of(openai, [&](const char* start) { return model.starts_with(start); })) return "openai";
  return model.starts_with("claude-") ? "anthropic" : "";
}

}  // namespace linegate::setup
