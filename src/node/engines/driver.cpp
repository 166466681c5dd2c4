#include "node/engines/driver.hpp"

#include <netinet/in.h>
#include <sys/socket.h>

#include <charconv>
#include <ranges>

#include "common/base/descriptor.hpp"
#include "common/seal/seal.hpp"
#include "fabric/dialect/json_text.hpp"

namespace linegate::node::driver {
namespace {

using Kind = EngineSettings::Kind;

// The rest of a socket's path must fit in 107 bytes too.
constexpr std::size_t socket_folder_bytes_max = 64;

Expected<std::filesystem::path> make_private_folder() {
  const char* runtime = std::getenv("XDG_RUNTIME_DIR");
  const bool suits = runtime && std::strlen(runtime) <= socket_folder_bytes_max && access(runtime, W_OK) == 0;
  std::string folder = fmt::format("{}/linegate-engine-XXXXXX", suits ? runtime : "/tmp");
  if (!mkdtemp(folder.data())) return system_failure(folder, "cannot be made");
  return folder;
}

Expected<std::uint16_t> free_port() {
  const Descriptor probe{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* raw = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), raw, size) != 0 || getsockname(probe.get(), raw, &size) != 0) {
    return system_failure("127.0.0.1", "has no free port");
  }
  return ntohs(address.sin_port);
}

/// Whether `text` had it.
bool fill_in(std::string& text, std::string_view name, std::string_view value) {
  const bool had = text.contains(name);
  for (auto at = text.find(name); at != std::string::npos; at = text.find(name, at + value.size())) {
    text.replace(at, name.size(), value);
  }
  return had;
}

bool fill_in(Launch& launch, std::string_view name, std::string_view value) {
  bool had = false;
  for (auto& word : launch.command) had |= fill_in(word, name, value);
  for (auto& [variable, text] : launch.environment) had |= fill_in(text, name, value);
  return had;
}

template <class... Words>
void add(Launch& launch, const Words&... words) {
  (launch.command.push_back(fmt::to_string(words)), ...);
}

void describe_llama(const EngineSettings& engine, Launch& launch) {
  add(launch, "--model", engine.weights, "--alias", engine.model, "--no-ui", "--no-slots", "--metrics");
  if (engine.context) add(launch, "--ctx-size", *engine.context);
  // The slots share one cache, so that its whole size is there to be reserved.
  if (engine.slots) add(launch, "--parallel", *engine.slots, "--kv-unified");
  // Left alone it counts the machine's cores, and its threads spin while they wait for each other.
  if (!engine.partition.cores.empty()) add(launch, "--threads", engine.partition.cores.size());
  for (const auto& adapter : engine.adapters) add(launch, "--lora", adapter.path.string());
  // Its cache of prompts in host memory does not record which adapter computed them.
  if (!engine.adapters.empty()) add(launch, "--lora-init-without-apply", "--cache-ram", 0);
  launch.command.append_range(engine.arguments);
  add(launch, "--host", "{socket}");
  launch.environment.emplace("LLAMA_ARG_MLOCK", "1");
  launch.environment["LLAMA_API_KEY"] = "{key}";
}

void describe_vllm(const EngineSettings& engine, Launch& launch) {
  add(launch, "serve", engine.weights, "--served-model-name", engine.model);
  if (engine.context) add(launch, "--max-model-len", *engine.context);
  if (engine.slots) add(launch, "--max-num-seqs", *engine.slots);
  if (engine.partition.gpus.size() > 1) add(launch, "--tensor-parallel-size", engine.partition.gpus.size());
  if (!engine.adapters.empty()) {
    add(launch, "--enable-lora", "--max-loras", engine.adapters_loaded_max);
    launch.environment["VLLM_ALLOW_RUNTIME_LORA_UPDATING"] = "True";
  }
  launch.command.append_range(engine.arguments);
  // Its key guards only some of its paths, so a port would be a way round the gate.
  add(launch, "--uds", "{socket}");
  launch.environment["VLLM_API_KEY"] = "";
}

std::uint64_t number_after(std::string_view text, std::string_view key) {
  std::uint64_t number = 0;
  if (const auto at = text.find(key); at != std::string_view::npos) {
    std::from_chars(text.begin() + at + key.size(), text.end(), number);
  }
  return number;
}

}  // namespace

Expected<Start> prepare(const EngineSettings& engine) {
  Start start{.launch = {engine.program, engine.environment, engine.folder, engine.log}};
  auto& [launch, target] = start;
  if (engine.kind == Kind::llama) describe_llama(engine, launch);
  if (engine.kind == Kind::vllm) describe_vllm(engine, launch);

  const auto port = free_port();
  if (!port) return unexpected(port.error());
  const auto folder = make_private_folder();
  if (!folder) return unexpected(folder.error());
  launch.owned.push_back(*folder);
  const std::string socket = *folder / "engine.sock";
  const std::string key = seal::random_key();
  const bool has_port = fill_in(launch, "{port}", std::to_string(*port));
  const bool has_socket = fill_in(launch, "{socket}", socket);
  if (fill_in(launch, "{key}", key)) target.key = key;
  http::Url& url = target.origin.url;
  url.address = has_port && !has_socket ? loop::Address{"127.0.0.1", *port} : loop::Address{socket};
  url.authority = has_socket ? "localhost" : url.address.text();
  target.origin.pool_key = socket;
  return start;
}

std::optional<Post> settle_adapters(const EngineSettings& engine) {
  if (engine.kind != Kind::llama || engine.adapters.empty()) return {};
  return Post{"/lora-adapters", "[]"};
}

Post warm_up(const EngineSettings& engine) {
  return {"/v1/completions",
          fmt::format(R"({{"model":{},"prompt":"Hello","max_tokens":1}})", dialect::quoted(engine.model))};
}

Post load(const AdapterSettings& adapter) {
  return {"/v1/load_lora_adapter",
          fmt::format(R"({{"lora_name":"{}","lora_path":{}}})", adapter.name, dialect::quoted(adapter.path.string()))};
}

Post unload(const AdapterSettings& adapter) {
  return {"/v1/unload_lora_adapter", fmt::format(R"({{"lora_name":"{}"}})", adapter.name)};
}

std::string_view capacity_page(const EngineSettings& engine) noexcept {
  return engine.kind == Kind::llama ? "/props" : engine.kind == Kind::vllm ? "/metrics" : "";
}

std::optional<std::uint64_t> read_capacity(const EngineSettings& engine, std::string_view page) {
  std::uint64_t tokens = 0;
  if (engine.kind == Kind::llama) {
    // That is one slot's, which is less than the whole where the slots do not share.
    tokens = std::max(number_after(page, R"("n_ctx":)"), engine.context.value_or(0));
  } else {
    // A data-parallel vLLM has one series for each of its engines.
    for (const auto piece : std::views::split(page, '\n')) {
      if (!std::string_view{piece}.starts_with("vllm:cache_config_info{")) continue;
      std::string labels{std::string_view{piece}};
      labels[labels.find('{')] = ',';
      const std::uint64_t stated = number_after(labels, R"(,kv_cache_size_tokens=")");
      tokens +=
          stated > 0 ? stated : number_after(labels, R"(,num_gpu_blocks=")") * number_after(labels, R"(,block_size=")");
    }
  }
  return tokens > 0 ? std::optional{tokens} : std::nullopt;
}

bool can_serve(const EngineSettings& engine, dialect::Endpoint endpoint) noexcept {
  // llama-server rewrites a request of Anthropic's, and leaves out the members that it does not know there.
  return engine.kind != Kind::llama || engine.adapters.empty() || endpoint != dialect::Endpoint::messages;
}

void aim(const EngineSettings& engine, std::string_view escaped_model, std::optional<std::size_t> adapter,
         dialect::Patch& patch) {
  const bool by_name = adapter && engine.kind == Kind::vllm;
  patch.set_model(by_name ? engine.adapters[*adapter].name : escaped_model);
  if (engine.kind != Kind::llama || engine.adapters.empty()) return;
  // An adapter that the list leaves out gets the scale 0. The base model needs a list too: with none, a slot would
  // reuse the cache that its last request's adapter computed.
  patch.add("lora", fmt::format(R"([{{"id":{},"scale":{}}}])", adapter.value_or(0), adapter ? 1 : 0));
}

}  // namespace linegate::node::driver
