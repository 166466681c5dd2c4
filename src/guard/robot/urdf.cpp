#include "guard/robot/urdf.hpp"

#include <algorithm>
#include <unordered_set>

#include "common/files/suggest.hpp"
#include "guard/robot/urdf_model.hpp"

namespace linegate::guard {
namespace {

constexpr std::string_view inertial = "nertial";  // urdfdom writes it with either capital.

/// Adds a link and all that hangs from it, except through the joint `onward`.
Expected<void> add_mass(const urdf::Link& first, const Frame& body_from_first, const urdf::Joint* onward,
                        Inertia& inertia) {
  std::vector<std::pair<const urdf::Link*, Frame>> waiting{{&first, body_from_first}};
  while (!waiting.empty()) {
    const auto [link, body_from_link] = waiting.back();
    waiting.pop_back();
    if (const auto& own = link->inertial) {
      if (!(own->mass >= 0)) return failure("link {} has the mass {}; correct its <inertial>", link->name, own->mass);
      const Mat3 tensor{{own->ixx, own->ixy, own->ixz}, {own->ixy, own->iyy, own->iyz}, {own->ixz, own->iyz, own->izz}};
      inertia.add({own->mass, {}, tensor}, body_from_link * frame_of(own->origin));
    }
    for (std::size_t i = 0; i < link->child_joints.size(); ++i) {
      const urdf::Joint* joint = link->child_joints[i].get();
      if (joint == onward) continue;
      waiting.emplace_back(link->child_links[i].get(),
                           body_from_link * frame_of(joint->parent_to_joint_origin_transform));
    }
  }
  return {};
}

Joint limits_of(const urdf::Joint& source) {
  Joint joint{.name = source.name, .slides = source.type == urdf::Joint::PRISMATIC};
  if (const auto& limits = source.limits) {
    joint.low = limits->lower;
    joint.high = limits->upper;
    joint.velocity = limits->velocity;
    joint.effort = limits->effort;
  }
  if (source.type == urdf::Joint::CONTINUOUS) {
    joint.low = -unbounded;
    joint.high = unbounded;
  }
  return joint;
}

/// Finds or adds the commanded joint that moves `body`.
Expected<void> connect(const urdf::ModelInterface& model, const urdf::Joint& source, Body& body, Chain& chain) {
  const urdf::Joint* leader = &source;
  for (std::size_t hops = 0; leader->mimic; ++hops) {
    body.offset += body.ratio * leader->mimic->offset;
    body.ratio *= leader->mimic->multiplier;
    const auto next = model.getJoint(leader->mimic->joint_name);
    if (!next || next->type == urdf::Joint::FIXED || hops > joints_max) {
      return failure("joint {} mimics {}, which is not a joint that moves by itself", leader->name,
                     leader->mimic->joint_name);
    }
    leader = next.get();
  }
  body.joint = std::ranges::find(chain.joints, leader->name, &Joint::name) - chain.joints.begin();
  if (body.joint == chain.joints.size()) chain.joints.push_back(limits_of(*leader));
  if (leader == &source || body.ratio == 0) return {};

  const Joint own = limits_of(source);
  Joint& joint = chain.joints[body.joint];
  if (own.low < own.high) {
    const double one_end = (own.low - body.offset) / body.ratio;
    const double other_end = (own.high - body.offset) / body.ratio;
    joint.low = std::max(joint.low, std::min(one_end, other_end));
    joint.high = std::min(joint.high, std::max(one_end, other_end));
  }
  if (own.velocity > 0) joint.velocity = std::min(joint.velocity, own.velocity / std::abs(body.ratio));
  return {};
}

Expected<std::vector<const urdf::Joint*>> path_of(const urdf::ModelInterface& model, const std::string& base,
                                                  const std::string& tip) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> leaves;
  std::unordered_set<std::string_view> children;
  for (const auto& [name, joint] : model.joints_) {
    if (!children.insert(joint->child_link_name).second) {
      return failure("link {} has two parent joints; a URDF must be a tree", joint->child_link_name);
    }
  }
  for (const auto& [name, link] : model.links_) {
    names.push_back(name);
    if (link->child_joints.empty()) leaves.push_back(name);
  }
  for (const auto& name : {base, tip}) {
    if (!name.empty() && !model.getLink(name))
      return failure("there is no link \"{}\"{}", name, files::suggest(name, names));
  }
  if (tip.empty() && leaves.size() != 1) {
    return failure("the robot ends in several links; add \"tip: LINK\"{}", files::suggest("", leaves));
  }
  const auto root = base.empty() ? model.getRoot() : model.getLink(base);
  const auto end = model.getLink(tip.empty() ? std::string{leaves[0]} : tip);
  std::vector<const urdf::Joint*> path;
  for (auto link = end; link != root; link = link->getParent()) {
    if (!link->parent_joint || path.size() > names.size()) {
      return failure("link {} does not hang from link {}", end->name, root->name);
    }
    path.push_back(link->parent_joint.get());
  }
  std::ranges::reverse(path);
  return path;
}

}  // namespace

Expected<Chain> chain_of_urdf(const std::string& xml, const std::string& base, const std::string& tip) {
  const auto model = parse_urdf(xml, inertial);
  if (!model) return unexpected(model.error());
  const auto path = path_of(**model, base, tip);
  if (!path) return unexpected(path.error());

  Chain chain;
  Frame body_from_link = same_frame;
  for (std::size_t i = 0; i < path->size(); ++i) {
    const urdf::Joint& joint = *(*path)[i];
    body_from_link = body_from_link * frame_of(joint.parent_to_joint_origin_transform);
    if (joint.type == urdf::Joint::FLOATING || joint.type == urdf::Joint::PLANAR) {
      return failure("joint {} is floating or planar; add \"base: {}\" to start the chain after it", joint.name,
                     joint.child_link_name);
    }
    if (joint.type != urdf::Joint::FIXED) {
      const Vec3 axis = vector_of(joint.axis);
      if (!(norm(axis) > 0)) return failure("joint {} has a zero axis; correct its <axis xyz>", joint.name);
      if (chain.bodies.size() == joints_max) return failure("the chain has more than {} moving joints", joints_max);
      const Mat3 link_from_body = turned_to(axis * (1 / norm(axis)));
      Body body{.parent_from_joint = body_from_link * Frame{link_from_body, {}},
                .slides = joint.type == urdf::Joint::PRISMATIC};
      if (auto done = connect(**model, joint, body, chain); !done) return unexpected(done.error());
      chain.bodies.push_back(body);
      body_from_link = {transposed(link_from_body), {}};
    }
    if (chain.bodies.empty()) continue;
    const auto* onward = i + 1 < path->size() ? (*path)[i + 1] : nullptr;
    auto added =
        add_mass(*(*model)->getLink(joint.child_link_name), body_from_link, onward, chain.bodies.back().inertia);
    if (!added) return unexpected(added.error());
  }
  if (chain.bodies.empty())
    return failure("no joint moves between the base and the tip; name a link further out as tip");
  chain.last_from_tip = body_from_link;
  return chain;
}

Expected<Frame> root_from_link(const std::string& xml, const std::string& link) {
  return parse_urdf(xml, inertial).and_then([&](const auto& model) {
    return path_of(*model, "", link).and_then([&](const auto& joints) -> Expected<Frame> {
      Frame frame = same_frame;
      for (const urdf::Joint* joint : joints) {
        if (joint->type != urdf::Joint::FIXED) return failure("link {} moves with joint {}", link, joint->name);
        frame = frame * frame_of(joint->parent_to_joint_origin_transform);
      }
      return frame;
    });
  });
}

}  // namespace linegate::guard
