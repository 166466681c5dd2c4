#include "guard/ring/door.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

namespace linegate::ring {
namespace {

/// A socket's address holds only 107 bytes, so it goes by way of the open folder.
Descriptor attach(const std::filesystem::path& path, int flags, decltype(&connect) to_address) {
  const Descriptor folder{open((path.has_parent_path() ? path.parent_path() : ".").c_str(), O_PATH | O_CLOEXEC)};
  if (!folder) return Descriptor{};
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to_n(address.sun_path, sizeof address.sun_path - 1, "/proc/self/fd/{}/{}", folder.get(),
                   path.filename().string());
  Descriptor door{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0)};
  if (!door || to_address(door.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) return Descriptor{};
  return door;
}

/// One byte, with room for one descriptor beside it.
struct Parcel {
  char byte = 0;
  iovec body{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

}  // namespace

Descriptor open_door(const std::filesystem::path& path) {
  unlink(path.c_str());
  Descriptor door = attach(path, SOCK_NONBLOCK, bind);
  return door && listen(door.get(), 16) == 0 ? std::move(door) : Descriptor{};
}

Descriptor knock(const std::filesystem::path& path) {
  Descriptor connection = attach(path, 0, connect);
  const timeval patience{.tv_sec = 5};
  if (connection) setsockopt(connection.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  return connection;
}

void hand_over(const Descriptor& connection, const Descriptor& memory) noexcept {
  Parcel parcel;
  cmsghdr* note = CMSG_FIRSTHDR(&parcel.header);
  note->cmsg_len = CMSG_LEN(sizeof(int));
  note->cmsg_level = SOL_SOCKET;
  note->cmsg_type = SCM_RIGHTS;
  const int raw = memory.get();
  std::memcpy(CMSG_DATA(note), &raw, sizeof raw);
  sendmsg(connection.get(), &parcel.header, MSG_NOSIGNAL | MSG_DONTWAIT);
}

Descriptor take_over(const Descriptor& connection) noexcept {
  Parcel parcel;
  errno = EPROTO;
  if (recvmsg(connection.get(), &parcel.header, MSG_CMSG_CLOEXEC) <= 0) return Descriptor{};
  const cmsghdr* note = CMSG_FIRSTHDR(&parcel.header);
  int raw = -1;
  if (note && note->cmsg_type == SCM_RIGHTS) std::memcpy(&raw, CMSG_DATA(note), sizeof raw);
  return Descriptor{raw};
}

}  // namespace linegate::ring
