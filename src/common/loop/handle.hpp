#pragma once

#include <uv.h>

#include <new>

#include "common/loop/loop.hpp"

namespace linegate::loop {

/// Memory for a libuv handle, which the caller initialises before anything else.
template <class Raw>
Handle<Raw> make_handle(void* owner) {
  auto* raw = new (::operator new(sizeof(Raw))) Raw{};
  raw->data = owner;
  return Handle<Raw>{raw};
}

}  // namespace linegate::loop
