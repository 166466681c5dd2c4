#include "node/engines/processes.hpp"

#include <unistd.h>

#include <cctype>
#include <filesystem>
#include <sstream>

#include "common/files/file.hpp"

namespace linegate::node {

std::vector<ProcessFacts> list_processes() {
  constexpr int fields_from_session_to_rss = 18;
  std::vector<ProcessFacts> all;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{"/proc", error}, end; entry != end; entry.increment(error)) {
    if (!std::isdigit(static_cast<unsigned char>(entry->path().filename().native().front()))) continue;
    const auto stat = files::read_file(entry->path() / "stat", 4096);
    if (!stat || !stat->contains(')')) continue;
    // The name, in brackets, may hold anything.
    std::istringstream fields{stat->substr(stat->rfind(')') + 1)};
    ProcessFacts process{.id = std::stoi(*stat)};
    std::string skipped;
    fields >> skipped >> process.parent >> skipped >> process.session;
    for (int field = 1; field < fields_from_session_to_rss; ++field) fields >> skipped;
    if (!(fields >> process.resident_bytes)) continue;
    process.resident_bytes *= sysconf(_SC_PAGESIZE);
    all.push_back(process);
  }
  return all;
}

}  // namespace linegate::node
