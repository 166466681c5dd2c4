#pragma once

#include <pinocchio/spatial/se3.hpp>

#include "guard/robot/geometry.hpp"

inline Eigen::Vector3d eigen_of(const linegate::guard::Vec3& v) { return {v.x, v.y, v.z}; }
inline Eigen::Matrix3d eigen_of(const linegate::guard::Mat3& m) {
  return (Eigen::Matrix3d{} << eigen_of(m.x), eigen_of(m.y), eigen_of(m.z)).finished();
}
inline pinocchio::SE3 se3_of(const linegate::guard::Frame& f) { return {eigen_of(f.rotation), eigen_of(f.origin)}; }
