#pragma once

#include <map>

#include "gate/learn/background.hpp"
#include "gate/store/postgres.hpp"

namespace linegate::request {

/// Keeps one gate's learned templates in step with its fleet's. Each gate gathers its own evidence, and shares what
/// comes of it: a template that is enrolled, promoted, pinned, demoted or banned at one gate is so at all. One thread
/// at a time uses it. Errors throw `store::Failure`.
class SharedTemplates {
 public:
  SharedTemplates(const std::string& url, learn::Background& learner) : sql_(url), learner_(learner) {}

  /// Takes in what other gates have changed, and writes what this one has.
  void exchange();

 private:
  store::Postgres sql_;
  learn::Background& learner_;
  learn::Standings agreed_;  // As this gate had them when they were last read or written.
  std::int64_t read_ = 0;
};

}  // namespace linegate::request
