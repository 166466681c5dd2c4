// The peers are given the guard's own chain, of turning joints, so that all three work on the same model.

#include "peers.hpp"

#include <Eigen/SVD>
#include <kdl/chainfksolverpos_recursive.hpp>
#include <kdl/chainidsolver_recursive_newton_euler.hpp>
#include <kdl/chainiksolvervel_wdls.hpp>
#include <memory>
#include <pinocchio/algorithm/frames.hpp>
#include <pinocchio/algorithm/rnea.hpp>

#include "to_pinocchio.hpp"

namespace {

namespace guard = linegate::guard;

KDL::Vector kdl_of(const guard::Vec3& v) { return {v.x, v.y, v.z}; }
KDL::Frame kdl_of(const guard::Frame& f) {
  return {{kdl_of(f.rotation.x), kdl_of(f.rotation.y), kdl_of(f.rotation.z)}, kdl_of(f.origin)};
}

template <int Joints>
PeerStep sized_step(const pinocchio::Model& model, pinocchio::FrameIndex tip) {
  using Jacobian = Eigen::Matrix<double, 6, Joints>;
  return [model, tip, data = pinocchio::Data{model}](const double* position, const double* velocity) mutable {
    const Eigen::Map<const Eigen::VectorXd> q{position, Joints}, v{velocity, Joints};
    Jacobian jacobian = Jacobian::Zero();
    pinocchio::computeFrameJacobian(model, data, q, tip, pinocchio::LOCAL_WORLD_ALIGNED, jacobian);
    const Eigen::JacobiSVD<Jacobian> svd{jacobian, Eigen::ComputeFullU | Eigen::ComputeFullV};
    return svd.solve(Eigen::Matrix<double, 6, 1>::Ones())[0] + pinocchio::rnea(model, data, q, v, v)[0];
  };
}

struct Kdl {
  KDL::Chain chain;
  KDL::ChainFkSolverPos_recursive forward{chain};
  KDL::ChainIkSolverVel_wdls inverse{chain};
  KDL::ChainIdSolver_RNE dynamics{chain, {0, 0, -9.81}};
  KDL::JntArray q{chain.getNrOfJoints()}, v{q}, rates{q}, torque{q};
  KDL::Wrenches external{chain.getNrOfSegments()};
};

}  // namespace

PeerStep pinocchio_step(const guard::Chain& chain) {
  pinocchio::Model model;
  pinocchio::JointIndex last = 0;
  for (const guard::Body& body : chain.bodies) {
    last =
        model.addJoint(last, pinocchio::JointModelRZ{}, se3_of(body.parent_from_joint), chain.joints[body.joint].name);
    model.appendBodyToJoint(last,
                            {body.inertia.mass, eigen_of(body.inertia.centre), eigen_of(body.inertia.about_centre)});
  }
  const auto tip = model.addFrame(pinocchio::Frame{"tip", last, 0, se3_of(chain.last_from_tip), pinocchio::OP_FRAME});
  return model.nq == 6 ? sized_step<6>(model, tip) : sized_step<7>(model, tip);
}

PeerStep kdl_step(const guard::Chain& source) {
  // A segment is a joint and then the link, which ends at the next joint.
  KDL::Chain chain;
  chain.addSegment(KDL::Segment{KDL::Joint{KDL::Joint::Fixed}, kdl_of(source.bodies[0].parent_from_joint)});
  for (std::size_t b = 0; b < source.bodies.size(); ++b) {
    const auto& [mass, centre, i] = source.bodies[b].inertia;
    const KDL::Frame end =
        kdl_of(b + 1 < source.bodies.size() ? source.bodies[b + 1].parent_from_joint : source.last_from_tip);
    const KDL::RigidBodyInertia inertia{mass, kdl_of(centre),
                                        KDL::RotationalInertia{i.x.x, i.y.y, i.z.z, i.x.y, i.x.z, i.y.z}};
    chain.addSegment(KDL::Segment{KDL::Joint{KDL::Joint::RotZ}, end, end.Inverse() * inertia});
  }
  return [kdl = std::shared_ptr<Kdl>{new Kdl{chain}}](const double* position, const double* velocity) {
    std::copy_n(position, kdl->q.rows(), kdl->q.data.data());
    std::copy_n(velocity, kdl->v.rows(), kdl->v.data.data());
    KDL::Frame tip;
    kdl->forward.JntToCart(kdl->q, tip);
    kdl->inverse.CartToJnt(kdl->q, {{1, 1, 1}, {1, 1, 1}}, kdl->rates);
    kdl->dynamics.CartToJnt(kdl->q, kdl->v, kdl->v, kdl->external, kdl->torque);
    return tip.p.x() + kdl->rates(0) + kdl->torque(0);
  };
}
