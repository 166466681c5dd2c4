#pragma once

#include <cstdint>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "common/base/kept.hpp"
#include "common/base/time.hpp"
#include "common/seal/seal.hpp"
#include "fabric/dialect/completion.hpp"

namespace linegate::cache {

struct Limits {
  std::uint64_t bytes_max = 64 << 20;  // Then the tenant that has most loses its least recently used. 0: no cache.
  Duration max_age = 1h;
  Duration wait_max = 60s;  // For an identical request in flight. Then a request goes to the backend itself.

  /// A larger request or reply is not kept.
  [[nodiscard]] std::uint64_t entry_bytes_max() const noexcept {
    return std::min<std::uint64_t>(bytes_max / 4, 1 << 20);
  }
};

/// A complete, successful reply, as its client got it.
struct Entry {
  Kept reply;
  dialect::Form form = dialect::Form::whole;
  bool converts = false;  // It can be written in the other forms.
  dialect::Usage usage;
  WallTime stored;
  WallTime expires;
};

struct Key {
  std::uint32_t tenant = 0;
  seal::Digest digest{};  // Of all that can change the answer.

  bool operator==(const Key&) const = default;
};

/// Exact replies, for each tenant apart, and the requests that are fetching them. Any thread may call.
class Cache {
  struct Flight;

 public:
  /// The duty to fetch a reply. Dropping it wakes those who wait, whether or not one was stored.
  using Lead = std::shared_ptr<void>;

  /// A place among those who wait for a lead.
  class Follow {
   public:
    Follow(Cache& cache, std::shared_ptr<Flight> flight) noexcept : cache_(&cache), flight_(std::move(flight)) {}
    /// Calls `wake`, from any thread, when the lead is dropped; but not if `done` already.
    void notify(std::function<void()> wake);
    [[nodiscard]] bool done() const;

   private:
    Cache* cache_;
    std::shared_ptr<Flight> flight_;
  };

  /// At most one is set. None is when too many wait already.
  struct Found {
    std::shared_ptr<const Entry> entry;
    Lead lead;
    std::optional<Follow> follow;
  };

  /// An entry that can be given in `form` and is no older than `max_age`, or else a part in fetching one.
  [[nodiscard]] Found find(const Key& key, dialect::Form form, Duration max_age, WallTime now);
  void store(const Key& key, Entry entry, const Limits& limits);

  /// Drops what has expired, and all of each tenant that `keeps` refuses. `keeps` must not call the cache.
  void sweep(WallTime now, const std::function<bool(std::uint32_t tenant)>& keeps);
  [[nodiscard]] std::uint64_t bytes() const;

 private:
  struct Hash {
    std::size_t operator()(const Key& key) const noexcept {
      std::size_t bits = 0;
      std::memcpy(&bits, key.digest.data(), sizeof bits);
      return bits + key.tenant;
    }
  };
  struct Flight {
    bool done = false;
    std::vector<std::function<void()>> wakes;
  };
  struct Place {
    std::shared_ptr<const Entry> entry;
    std::list<Key>::iterator in_use;
    std::multimap<WallTime, Key>::iterator in_expiry;
  };
  struct Share {
    std::uint64_t bytes = 0;
    std::list<Key> by_use;  // The least recent first.
  };

  void land(const Key& key);
  void drop(Key key);

  mutable std::mutex lock_;
  std::unordered_map<Key, Place, Hash> places_;
  std::unordered_map<Key, std::shared_ptr<Flight>, Hash> flights_;
  std::unordered_map<std::uint32_t, Share> shares_;
  std::multimap<WallTime, Key> by_expiry_;
  std::uint64_t bytes_ = 0;
};

}  // namespace linegate::cache
