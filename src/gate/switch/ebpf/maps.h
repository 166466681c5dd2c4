/* What the eBPF program and its driver share. A change of layout needs a new number in the maps' names. */
#pragma once

#include <linux/types.h>

#define LG_PROBES_MAX 32
#define LG_METERS_MAX 4096
#define LG_SAMPLE_EVERY 500
#define LG_DSCP_LINE_B 19
#define LG_DSCP_LINE_C 11
#define LG_ANY_DSCP 0xff
#define LG_TICK_SHIFT 20 /* A tick is 2^20 ns of the coarse monotonic clock. */

/* A slot's `target` is one of these, or a traffic in its top byte over a port or a queue pair. */
#define LG_NEVER_USED 0U
#define LG_VACATED 0xffffffffU

enum lg_traffic { LG_TCP = 1, LG_ROCE, LG_UNREADABLE };
enum lg_verdict { LG_PASSED, LG_NOT_ADMITTED, LG_WRONG_FLAGS, LG_OVER_VOLUME, LG_OVER_RATE, LG_VERDICTS };
enum lg_news { LG_NEWS_SAMPLE, LG_NEWS_WRONG_FLAGS, LG_NEWS_OVER_VOLUME, LG_NEWS_CLOSED };

struct lg_settings {
  __u32 slot_mask;
  __s32 idle_ticks;
};

/* The flow table is open-addressed, in an array that the driver maps. So a packet touches one cache line, where the
 * kernel's hash map touches three, and an entry is written with no system call. */
struct lg_slot {
  __u64 address[2];
  __u64 source[2]; /* Zeros match any. */
  __u64 bytes;
  __s64 payload_left;
  __u32 target;
  __u32 packets;
  __u32 seen;
  __u16 meter;
  __u8 dscp;
  __u8 told; /* A bit for each `lg_news` that is sent only once. */
};

/* The key of a longest-prefix trie, in which only the port is ever cut short. */
struct lg_guard {
  __u32 bits;
  __u8 address[16];
  __u8 prefix;
  __u8 traffic;
  __be16 port;
};
#define LG_GUARD_BITS_BEFORE_PORT (18 * 8)

/* The generic cell rate algorithm: a packet passes unless the tenant is more than a burst ahead of its rate. */
struct lg_meter {
  __u64 paid_until_ns;
  __u64 ns_per_mebibyte;
  __u64 burst_ns;
  __u64 rest_of_cache_line[5];
};

struct lg_report {
  __u64 address[2];
  __u32 target;
  __u32 news;
};

static inline __attribute__((always_inline)) __u32 lg_home_of(__u64 high, __u64 low, __u32 target) {
  __u64 mixed = (high ^ target) * 0x9e3779b97f4a7c15ULL;
  mixed = (mixed ^ mixed >> 32 ^ low) * 0xd6e8feb86659fd93ULL;
  return ((mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15ULL) >> 32;
}
