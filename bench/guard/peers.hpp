#pragma once

#include <functional>

#include "guard/robot/chain.hpp"

/// Does one step's worth of kinematics and dynamics at a position and velocity, and returns a number from it.
using PeerStep = std::function<double(const double* position, const double* velocity)>;

/// Forward kinematics, the tip's Jacobian and RNEA by Pinocchio, then Eigen's SVD and a solve.
[[gnu::visibility("default")]] PeerStep pinocchio_step(const linegate::guard::Chain& chain);
/// Forward kinematics, weighted damped least squares and RNE by KDL.
[[gnu::visibility("default")]] PeerStep kdl_step(const linegate::guard::Chain& chain);
