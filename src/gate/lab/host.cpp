#include "gate/lab/host.hpp"

#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "common/files/file.hpp"

namespace linegate::lab {
namespace {

constexpr std::size_t log_bytes_max = 1 << 20;

}  // namespace

Process::Process(const Descriptor& network, const std::vector<std::string>& command, std::filesystem::path log)
    : name_(command.front()), log_(std::move(log)) {
  std::vector<char*> words(command.size() + 1);
  for (std::size_t at = 0; at < command.size(); ++at) words[at] = const_cast<char*>(command[at].c_str());
  const Descriptor output{open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)};
  id_ = fork();
  if (id_ < 0) throw Trouble{system_failure(name_, "cannot be started").value()};
  if (id_ > 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  setsid();
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  if (setns(network.get(), CLONE_NEWNET) == 0) execvp(words[0], words.data());
  constexpr std::string_view why = "it is not on PATH";
  std::ignore = write(STDERR_FILENO, why.data(), why.size());
  _exit(1);
}

Process::~Process() {
  if (id_ == 0) return;
  kill(id_, SIGKILL);
  waitpid(id_, nullptr, 0);
}

void Process::check() {
  if (waitpid(id_, nullptr, WNOHANG) == 0) return;
  id_ = 0;
  throw trouble();
}

void Process::finish() {
  int status = -1;
  waitpid(std::exchange(id_, 0), &status, 0);
  if (status != 0) throw trouble();
}

Trouble Process::trouble() const {
  return Trouble{fmt::format("{} failed: {}", name_, files::read_file(log_, log_bytes_max).value_or(""))};
}

Host::Host(std::filesystem::path log) : log_(std::move(log)) {
  std::jthread{[this] {
    if (unshare(CLONE_NEWNET) != 0) return;
    network_ = Descriptor{open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC)};
    socket_ = Descriptor{socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  }}.join();
  if (!network_) throw Trouble{"the lab makes network namespaces, which needs root"};
  run("ip link set lo up; echo 0 > /proc/sys/net/ipv6/conf/default/accept_dad || true");
}

void Host::enter() const {
  if (setns(network_.get(), CLONE_NEWNET) != 0) throw Trouble{system_failure("lab", "cannot enter a host").value()};
}

void Host::run(const std::string& script) const {
  Process{network_, {"sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n" + script}, log_}.finish();
}

void Host::wire(const std::string& device, const Host& other, const std::string& its_device) const {
  run(fmt::format("ip link add {} up type veth peer name {} netns /proc/{}/fd/{}", device, its_device, getpid(),
                  other.network_.get()));
  other.run(fmt::format("ip link set {} up", its_device));
}

void Host::disable_offloads(const std::string& device) const {
  // Segmentation depends on checksums, and goes off with them.
  ethtool_value off{.cmd = ETHTOOL_STXCSUM, .data = 0};
  ifreq request{};
  device.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = reinterpret_cast<char*>(&off);
  if (ioctl(socket_.get(), SIOCETHTOOL, &request) != 0)
    throw Trouble{system_failure(device, "keeps its offloads").value()};
}

}  // namespace linegate::lab
