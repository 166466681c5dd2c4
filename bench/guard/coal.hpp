#pragma once

#include <functional>
#include <vector>

#include "guard/robot/capsule.hpp"
#include "guard/robot/chain.hpp"

/// The guard's own model, for Pinocchio and Coal. All joints turn.
struct Scene {
  struct Shape {
    enum class Kind : std::uint8_t { capsule, box, half_space };

    Kind kind;
    std::size_t arm, moved_by;  // As in the guard's parts. What no body moves is given in the world.
    linegate::guard::Frame frame;
    linegate::guard::Vec3 half;  // A capsule lies along z, and has its radius in x.
  };

  std::vector<linegate::guard::Chain> chains;
  std::vector<Shape> shapes;
  std::vector<std::pair<std::size_t, std::size_t>> pairs;
};

/// Places the shapes for a position of all arms, and writes the distance of each pair.
using PeerDistances = std::function<void(const double* position, double* distances)>;

[[gnu::visibility("default")]] PeerDistances coal_distances(const Scene& scene);
