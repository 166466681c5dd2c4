#include "gate/lab/network.hpp"

#include <fstream>

#include "common/seal/seal.hpp"

namespace linegate::lab {
namespace {

constexpr char p4_program[] = {
#include "linegate.p4.inc"
    0};

constexpr std::string_view p4runtime_address = "127.0.0.1:9559";

std::string_view gate_host(const Options& options) { return options.ipv4 ? "10.77.1.1" : "[fd77:1::1]"; }

std::string addresses(const Options& options, std::string_view device, int link, int host) {
  return options.ipv4 ? fmt::format("ip address add 10.77.{}.{}/24 dev {}\n", link, host, device)
                      : fmt::format("ip address add fd77:{}::{}/64 dev {} nodad\n", link, host, device);
}

std::string default_route(const Options& options, int link) {
  return options.ipv4 ? fmt::format("ip route add default via 10.77.{}.1\n", link)
                      : fmt::format("ip -6 route add default via fd77:{}::1\n", link);
}

}  // namespace

Network::Folder::Folder() {
  std::string name = std::filesystem::temp_directory_path() / "linegate-lab-XXXXXX";
  if (!mkdtemp(name.data())) throw Trouble{system_failure(name, "cannot be made").value()};
  path = name;
}

Network::Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
}

Network::Network(const Options& options)
    : access_{.gate_url = fmt::format("http://{}:8080/v1", gate_host(options)),
              .admin_url = fmt::format("http://{}:8081", gate_host(options)),
              .agent_key = seal::random_key(),
              .admin_key = seal::random_key(),
              .ports = *protocol::DataPorts::parse(options.ipv4 ? "10.77.2.2:7000-7063" : "[fd77:3::/64]:7000")},
      client_(folder_.path / "setup.log"),
      switch_(folder_.path / "setup.log"),
      node_(folder_.path / "setup.log"),
      engine_(node_) {
  lay_wires(options);
  const std::string driver = options.driver == switching::Kind::p4    ? start_bmv2()
                             : options.driver == switching::Kind::xdp ? "driver: xdp, interfaces: clients"
                                                                      : "driver: tc, interfaces: clients";
  const auto node_key = seal::random_key();
  const std::string_view channel = options.ipv4 ? "10.77.2.1:8082" : "[fd77:2::1]:8082";
  start(switch_, "serve",
        fmt::format(R"(
listen: "{0}:8080"
admin: {{listen: "{0}:8081", key: "{1}"}}
threads: 1
nodes: {{listen: "{2}", key: "{3}"}}
switch: {{{4}, rate: {5}}}
backends: {{lab: {{line: B, engine: lab, slots: 64, kv_cache: 4}}}}
tenants: {{lab: {{agents: {{lab: {{key: "{6}"}}}}}}}}
)",
                    gate_host(options), access_.admin_key, channel, node_key, driver, options.rate, access_.agent_key));
  start(node_, "node",
        fmt::format(R"(
name: lab
listen: "[::]:8090"
threads: 1
gates: ["{}"]
key: "{}"
ingest: {{listen: "{}"}}
engines: {{lab: {{line: B, url: "http://127.0.0.1:{}/v1"}}}}
)",
                    channel, node_key, access_.ports.text(), Engine::port));
}

void Network::lay_wires(const Options& options) {
  if (options.driver == switching::Kind::p4) {
    client_.wire("eth0", switch_, "port1");
    switch_.wire("port2", switch_, "clients");
    client_.disable_offloads("eth0");
    switch_.disable_offloads("clients");
    // Or the host would answer on BMv2's ports itself.
    switch_.run("ip link set port1 arp off; ip link set port2 arp off");
  } else {
    client_.wire("eth0", switch_, "clients");
  }
  node_.wire("eth0", switch_, "nodes");
  client_.run(addresses(options, "eth0", 1, 2) + default_route(options, 1));
  node_.run(addresses(options, "eth0", 2, 2) + default_route(options, 2));
  switch_.run(addresses(options, "clients", 1, 1) + addresses(options, "nodes", 2, 1));
  if (options.ipv4) return switch_.run("echo 1 > /proc/sys/net/ipv4/ip_forward");
  switch_.run("echo 1 > /proc/sys/net/ipv6/conf/all/forwarding; ip -6 route add fd77:3::/64 via fd77:2::2");
  node_.run("ip -6 route add local fd77:3::/64 dev lo");
}

std::string Network::start_bmv2() {
  const auto& at = folder_.path;
  std::ofstream{at / "linegate.p4"} << p4_program;
  Process{switch_.network(),
          {"p4c-bm2-ss", at / "linegate.p4", "-o", at / "linegate.json", "--p4runtime-files", at / "linegate.bin"},
          at / "p4c.log"}
      .finish();
  const std::vector<std::string> command{
      "simple_switch_grpc",          "--no-p4", "-i", "1@port1", "-i", "2@port2", "--", "--grpc-server-addr",
      std::string{p4runtime_address}};
  Process& bmv2 = programs_.emplace_back(switch_.network(), command, at / "bmv2.log");
  switch_.run("for try in $(seq 300); do ss -ltnH | grep -q . && break; sleep 0.1; done");
  bmv2.check();
  return fmt::format(R"(driver: p4, url: "http://{}", p4info: linegate.bin, pipeline: linegate.json, wires: [[1, 2]])",
                     p4runtime_address);
}

void Network::start(const Host& host, const std::string& command, const std::string& configuration) {
  const auto file = folder_.path / (command + ".yaml");
  std::ofstream{file} << configuration;
  const std::vector<std::string> words{std::filesystem::read_symlink("/proc/self/exe"), command, file};
  programs_.emplace_back(host.network(), words, folder_.path / (command + ".log"));
}

void Network::stop_serving() {
  programs_.pop_back();
  programs_.pop_back();
}

void Network::check() {
  for (auto& program : programs_) program.check();
}

}  // namespace linegate::lab
