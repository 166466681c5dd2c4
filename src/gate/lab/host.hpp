#pragma once

#include <sys/types.h>

#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/base/descriptor.hpp"

namespace linegate::lab {

/// What anything here throws.
struct Trouble : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A child, which ends when this does, or when the thread that started it dies.
class Process {
 public:
  /// In the network namespace `network`, with its output in `log`.
  Process(const Descriptor& network, const std::vector<std::string>& command, std::filesystem::path log);
  Process(const Process&) = delete;
  ~Process();

  /// Throws, with its output, if it has ended.
  void check();
  /// Waits for its end. Throws, with its output, unless it succeeded.
  void finish();

 private:
  [[nodiscard]] Trouble trouble() const;

  std::string name_;
  std::filesystem::path log_;
  pid_t id_;
};

/// A network namespace with no name, so that the kernel removes it and its devices however this program ends.
class Host {
 public:
  explicit Host(std::filesystem::path log);

  /// Moves the calling thread here, and with it the threads that it starts from now on.
  void enter() const;
  /// Runs a shell script here.
  void run(const std::string& script) const;
  /// Joins two hosts, or one to itself, with a veth pair.
  void wire(const std::string& device, const Host& other, const std::string& its_device) const;
  /// Has a device finish its packets in software, for a switch that copies them as they are.
  void disable_offloads(const std::string& device) const;
  [[nodiscard]] const Descriptor& network() const noexcept { return network_; }

 private:
  std::filesystem::path log_;
  Descriptor network_;
  Descriptor socket_;  // For asking about its devices.
};

}  // namespace linegate::lab
