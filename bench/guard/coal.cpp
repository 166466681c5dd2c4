#include "coal.hpp"

#include <pinocchio/collision/distance.hpp>

#include "to_pinocchio.hpp"

namespace {

std::shared_ptr<coal::CollisionGeometry> geometry_of(const Scene::Shape& shape) {
  if (shape.kind == Scene::Shape::Kind::capsule) return std::make_shared<coal::Capsule>(shape.half.x, 2 * shape.half.z);
  if (shape.kind == Scene::Shape::Kind::box) return std::make_shared<coal::Box>(2 * eigen_of(shape.half));
  return std::make_shared<coal::Halfspace>(Eigen::Vector3d::UnitZ(), 0);
}

}  // namespace

PeerDistances coal_distances(const Scene& scene) {
  pinocchio::Model model;
  std::vector<std::vector<pinocchio::JointIndex>> joints;
  for (const auto& chain : scene.chains) {
    auto& own = joints.emplace_back(1, 0);
    for (const auto& body : chain.bodies) {
      own.push_back(model.addJoint(own.back(), pinocchio::JointModelRZ{}, se3_of(body.parent_from_joint),
                                   std::to_string(model.njoints)));
    }
  }
  // The results point into the shapes, which therefore must not be copied.
  const auto shapes = std::make_shared<pinocchio::GeometryModel>();
  for (const Scene::Shape& shape : scene.shapes) {
    shapes->addGeometryObject(
        {std::to_string(shapes->ngeoms), joints[shape.arm][shape.moved_by], se3_of(shape.frame), geometry_of(shape)});
  }
  for (const auto& [one, other] : scene.pairs) shapes->addCollisionPair({one, other});
  auto results = std::make_shared<pinocchio::GeometryData>(*shapes);
  // Each search starts from where the last one ended, which is Coal's quickest for a robot that moves smoothly.
  for (auto& request : results->distanceRequests) request.gjk_initial_guess = coal::GJKInitialGuess::CachedGuess;
  return [model, shapes, results, data = pinocchio::Data{model}](const double* position, double* distances) mutable {
    pinocchio::computeDistances(model, data, *shapes, *results, Eigen::Map<const Eigen::VectorXd>{position, model.nq});
    for (const auto& result : results->distanceResults) *distances++ = result.min_distance;
  };
}
