/* The kernel's test runner repeats one packet. `vary_*` rewrite it as a packet of a flow drawn at random, and hand it
 * on to the program that is being timed. `plain_*` are what one would write first: a hash map and two counters. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct key {
  __u32 address[4];
  __u32 port;
};
struct counts {
  __u64 packets, bytes;
};

struct {
  __uint(type, BPF_MAP_TYPE_HASH);
  __type(key, struct key);
  __type(value, struct counts);
} plain_flows SEC(".maps");

struct next {
  __uint(type, BPF_MAP_TYPE_PROG_ARRAY);
  __uint(max_entries, 1);
  __type(key, __u32);
  __type(value, __u32);
} next_xdp SEC(".maps"), next_tc SEC(".maps");

const volatile __u64 flows = 1;
__u64 state = 1;

/* main.cpp admits the same flows. */
static __always_inline void vary(void* at, void* end) {
  struct ethhdr* ethernet = at;
  struct iphdr* v4 = at + ETH_HLEN;
  struct ipv6hdr* v6 = at + ETH_HLEN;
  if (at + 100 > end) return;
  state = state * 6364136223846793005ULL + 1442695040888963407ULL;
  const __u32 flow = (state >> 32) * flows >> 32;
  const __u16 length = bpf_htons(100 + (state >> 20 & 1023));
  if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
    v4->saddr = bpf_htonl(0x0b000000 | flow);
    v4->daddr = bpf_htonl(0x0a000000 | flow >> 8);
    v4->tot_len = length;
    ((struct tcphdr*)(v4 + 1))->dest = bpf_htons(7168 + (flow & 255));
  } else {
    ((__u64*)&v6->saddr)[1] = bpf_cpu_to_be64(flow);
    ((__u64*)&v6->daddr)[1] = bpf_cpu_to_be64((__u64)(flow & 4095) << 44 | flow);
    v6->payload_len = length;
  }
}

static __always_inline int plain(void* at, void* end) {
  struct ethhdr* ethernet = at;
  struct iphdr* v4 = at + ETH_HLEN;
  struct ipv6hdr* v6 = at + ETH_HLEN;
  struct key key = {};
  if (at + 100 > end) return 1;
  if (ethernet->h_proto == bpf_htons(ETH_P_IP) && v4->protocol == IPPROTO_TCP) {
    key.address[2] = bpf_htonl(0xffff);
    key.address[3] = v4->daddr;
    key.port = bpf_ntohs(((struct tcphdr*)(v4 + 1))->dest);
  } else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6) && v6->nexthdr == IPPROTO_TCP) {
    __builtin_memcpy(key.address, &v6->daddr, sizeof key.address);
    key.port = bpf_ntohs(((struct tcphdr*)(v6 + 1))->dest);
  } else {
    return 1;
  }
  struct counts* counts = bpf_map_lookup_elem(&plain_flows, &key);
  if (!counts) return 0;
  counts->packets += 1;
  counts->bytes += end - at;
  return 1;
}

#define BOUNDS(frame) (void*)(long)(frame)->data, (void*)(long)(frame)->data_end

SEC("xdp.frags") int vary_xdp(struct xdp_md* frame) {
  vary(BOUNDS(frame));
  bpf_tail_call(frame, &next_xdp, 0);
  return XDP_ABORTED;
}
SEC("tc") int vary_tc(struct __sk_buff* frame) {
  vary(BOUNDS(frame));
  bpf_tail_call(frame, &next_tc, 0);
  return TC_ACT_SHOT;
}
SEC("xdp.frags") int plain_xdp(struct xdp_md* frame) { return plain(BOUNDS(frame)) ? XDP_PASS : XDP_DROP; }
SEC("tc") int plain_tc(struct __sk_buff* frame) { return plain(BOUNDS(frame)) ? TC_ACT_UNSPEC : TC_ACT_SHOT; }
SEC("xdp.frags") int empty_xdp(struct xdp_md* frame) { return XDP_PASS; }
SEC("tc") int empty_tc(struct __sk_buff* frame) { return TC_ACT_UNSPEC; }
