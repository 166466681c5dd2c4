#pragma once

#include <span>

namespace linegate::store {

/// The scripts that make a fleet's tables in PostgreSQL. Their number is the format's version.
extern const std::span<const char* const> fleet_migrations;

}  // namespace linegate::store
