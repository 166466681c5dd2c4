#pragma once

#include <list>

#include "fabric/protocol/flags.hpp"
#include "gate/lab/engine.hpp"
#include "gate/lab/lab.hpp"

namespace linegate::lab {

/// Three hosts, with a gate and a node running on them. The switch's host routes between the other two:
///   client ── clients [switch, gate] nodes ── node, engine
class Network {
 public:
  explicit Network(const Options& options);

  /// What the client's host needs to know.
  struct Access {
    std::string gate_url, admin_url, agent_key, admin_key;
    protocol::DataPorts ports;
  };
  [[nodiscard]] const Access& access() const noexcept { return access_; }
  [[nodiscard]] const Host& client() const noexcept { return client_; }

  /// Ends the gate and the node, and so every request.
  void stop_serving();
  /// Throws if one of the programs has ended.
  void check();

 private:
  struct Folder {
    Folder();
    Folder(const Folder&) = delete;
    ~Folder();
    std::filesystem::path path;
  };

  void lay_wires(const Options& options);
  /// Returns the gate's settings for it.
  [[nodiscard]] std::string start_bmv2();
  void start(const Host& host, const std::string& command, const std::string& configuration);

  const Access access_;
  const Folder folder_;
  const Host client_, switch_, node_;
  Engine engine_;
  std::list<Process> programs_;
};

}  // namespace linegate::lab
