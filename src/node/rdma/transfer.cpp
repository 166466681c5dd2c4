#include "node/rdma/transfer.hpp"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>

#include <algorithm>
#include <random>

#include "common/base/descriptor.hpp"

namespace linegate::rdma {
namespace {

constexpr std::uint32_t sequence_mask = 0xff'ffff;
constexpr std::uint8_t hop_limit = 64;
constexpr std::uint8_t ack_timeout = 16;  // 4.096 us times 2 to this power: 268 ms.
constexpr std::uint8_t retries = 7;
constexpr std::uint8_t not_ready_retries = 6;  // 7 would mean for ever.
constexpr std::uint8_t not_ready_timer = 12;   // 0.64 ms.

template <class Raw>
using Owned = std::unique_ptr<Raw, int (*)(Raw*)>;

auto verbs_failure(int error, std::string_view what) {
  errno = error;
  return system_failure("RDMA", what);
}

}  // namespace

/// A reliable queue pair and its one piece of registered memory.
class Connection {
 public:
  static Expected<std::unique_ptr<Connection>> open(Device& device, std::string_view tenant, std::string_view memory,
                                                    unsigned access) {
    auto made = std::make_unique<Connection>();
    return made->prepare(device, tenant, memory, access).map([&] { return std::move(made); });
  }

  Expected<void> connect(const Endpoint& other, std::uint8_t dscp) {
    ibv_qp_attr ready{.qp_state = IBV_QPS_RTR,
                      .path_mtu = static_cast<ibv_mtu>(std::min(self.mtu, other.mtu)),
                      .rq_psn = other.first_sequence,
                      .dest_qp_num = other.queue_pair,
                      .min_rnr_timer = not_ready_timer};
    ready.ah_attr = {.dlid = other.lid, .is_global = self.lid == 0, .port_num = port.number};
    ready.ah_attr.grh = {.sgid_index = static_cast<std::uint8_t>(port.gid_index),
                         .hop_limit = hop_limit,
                         .traffic_class = static_cast<std::uint8_t>(dscp << 2)};
    std::ranges::copy(other.gid.bytes, ready.ah_attr.grh.dgid.raw);
    const int to_receive = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
    if (const int error = ibv_modify_qp(pair.get(), &ready, to_receive)) {
      return verbs_failure(error, fmt::format("cannot reach {}", other.gid.text()));
    }
    ibv_qp_attr sending{.qp_state = IBV_QPS_RTS,
                        .path_mtu = ready.path_mtu,
                        .sq_psn = self.first_sequence,
                        .timeout = ack_timeout,
                        .retry_cnt = retries,
                        .rnr_retry = not_ready_retries};
    const int to_send =
        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;
    if (const int error = ibv_modify_qp(pair.get(), &sending, to_send)) return verbs_failure(error, "cannot connect");
    return {};
  }

  /// With nothing, the channel's descriptor becomes readable at the next one.
  [[nodiscard]] std::optional<ibv_wc> completion() const noexcept {
    ibv_cq* signalled = nullptr;
    void* unused = nullptr;
    while (ibv_get_cq_event(channel.get(), &signalled, &unused) == 0) ibv_ack_cq_events(signalled, 1);
    ibv_req_notify_cq(completions.get(), 0);
    ibv_wc done{.status = IBV_WC_GENERAL_ERR};
    return ibv_poll_cq(completions.get(), 1, &done) == 0 ? std::nullopt : std::optional{done};
  }

  Device::Port port;
  Endpoint self;
  // In the order that they depend on each other.
  std::shared_ptr<ibv_pd> domain;
  Owned<ibv_mr> registered{nullptr, ibv_dereg_mr};
  Owned<ibv_comp_channel> channel{nullptr, ibv_destroy_comp_channel};
  Owned<ibv_cq> completions{nullptr, ibv_destroy_cq};
  Owned<ibv_qp> pair{nullptr, ibv_destroy_qp};

 private:
  Expected<void> prepare(Device& device, std::string_view tenant, std::string_view memory, unsigned access) {
    port = device.port();
    domain = device.domain_of(tenant);
    if (!domain) return verbs_failure(errno, "cannot make a protection domain");
    registered.reset(ibv_reg_mr(domain.get(), const_cast<char*>(memory.data()), memory.size(), access));
    if (!registered) return verbs_failure(errno, "cannot register memory (see `ulimit -l`)");
    channel.reset(ibv_create_comp_channel(device.context()));
    if (channel) completions.reset(ibv_create_cq(device.context(), 2, nullptr, channel.get(), 0));
    if (!completions || fcntl(channel->fd, F_SETFL, O_NONBLOCK) != 0) {
      return verbs_failure(errno, "cannot make a completion queue");
    }
    ibv_qp_init_attr shape{.send_cq = completions.get(),
                           .recv_cq = completions.get(),
                           .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
                           .qp_type = IBV_QPT_RC,
                           .sq_sig_all = 1};
    pair.reset(ibv_create_qp(domain.get(), &shape));
    if (!pair) return verbs_failure(errno, "cannot make a queue pair");
    ibv_qp_attr initial{
        .qp_state = IBV_QPS_INIT, .path_mtu = IBV_MTU_256, .qp_access_flags = access, .port_num = port.number};
    const int to_begin = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
    if (const int error = ibv_modify_qp(pair.get(), &initial, to_begin)) return verbs_failure(error, "cannot begin");
    self = port.endpoint;
    self.queue_pair = pair->qp_num;
    self.first_sequence = std::random_device{}() & sequence_mask;
    return {};
  }
};

Region::Region(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Region::~Region() = default;

Expected<std::unique_ptr<Region>> Region::open(Device& device, std::string_view tenant, std::span<char> memory,
                                               const Endpoint& client) {
  auto opened = Connection::open(device, tenant, {memory.data(), memory.size()},
                                 IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  if (!opened) return unexpected(opened.error());
  Connection& connection = **opened;
  connection.self.address = reinterpret_cast<std::uintptr_t>(memory.data());
  connection.self.key = connection.registered->rkey;
  // The last write uses this up, which is how the node hears of it.
  ibv_recv_wr notice{};
  ibv_recv_wr* refused = nullptr;
  if (const int error = ibv_post_recv(connection.pair.get(), &notice, &refused)) {
    return verbs_failure(error, "cannot wait for the write");
  }
  return connection.connect(client, 0).map([&] { return std::make_unique<Region>(std::move(*opened)); });
}

const Endpoint& Region::endpoint() const noexcept { return connection_->self; }
int Region::descriptor() const noexcept { return connection_->channel->fd; }

Region::State Region::state() noexcept {
  if (state_ != State::waiting) return state_;
  if (const auto done = connection_->completion()) {
    const bool whole = done->status == IBV_WC_SUCCESS && done->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
    state_ = whole ? State::written : State::broken;
  }
  return state_;
}

Writer::Writer(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Writer::~Writer() = default;

Expected<std::unique_ptr<Writer>> Writer::open(Device& device, std::string_view payload) {
  return Connection::open(device, {}, payload, 0).map([](std::unique_ptr<Connection>&& connection) {
    return std::make_unique<Writer>(std::move(connection));
  });
}

const Endpoint& Writer::endpoint() const noexcept { return connection_->self; }

Expected<void> Writer::connect(const Endpoint& node, std::uint8_t dscp) { return connection_->connect(node, dscp); }

Expected<void> Writer::write(const Endpoint& region, Duration patience) {
  const Instant deadline = std::chrono::steady_clock::now() + patience;
  const ibv_mr& payload = *connection_->registered;
  for (std::size_t at = 0; at < payload.length;) {
    const auto bytes = std::min<std::size_t>(payload.length - at, connection_->port.message_bytes_max);
    ibv_sge piece{reinterpret_cast<std::uintptr_t>(payload.addr) + at, static_cast<std::uint32_t>(bytes), payload.lkey};
    ibv_send_wr request{.sg_list = &piece, .num_sge = 1};
    request.wr.rdma = {region.address + at, region.key};
    at += bytes;
    request.opcode = at < payload.length ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM;
    ibv_send_wr* refused = nullptr;
    if (const int error = ibv_post_send(connection_->pair.get(), &request, &refused)) {
      return verbs_failure(error, "cannot write");
    }
    auto done = connection_->completion();
    for (; !done; done = connection_->completion()) {
      const Duration left = deadline - std::chrono::steady_clock::now();
      if (left <= 0s) return failure("RDMA: the write took too long");
      pollfd news{connection_->channel->fd, POLLIN, 0};
      poll(&news, 1, static_cast<int>(std::min<Duration>(left, 1s) / 1ms) + 1);
    }
    if (done->status != IBV_WC_SUCCESS) return failure("RDMA: the write failed: {}", ibv_wc_status_str(done->status));
  }
  return {};
}

}  // namespace linegate::rdma
