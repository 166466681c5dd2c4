#include "guard/setup/limbs.hpp"

#include <algorithm>
#include <initializer_list>

#include "common/files/suggest.hpp"
#include "common/files/text.hpp"

namespace linegate::setup {
namespace {

using Joints = std::vector<const TreeJoint*>;
using Words = std::initializer_list<std::string_view>;

/// The index of the first of `words` that is in `name`, or their count. An underscore also matches the name's ends.
std::size_t first_in(const std::string& name, Words words) {
  const std::string padded = "_" + files::lower_case(name) + "_";
  const auto is_in = [&](std::string_view word) { return padded.find(word) != std::string::npos; };
  return std::ranges::find_if(words, is_in) - words.begin();
}

bool has_any(const std::string& name, Words words) { return first_in(name, words) < words.size(); }

class Dissector {
 public:
  Dissector(const Tree& tree, const std::vector<std::string>& tips, const std::set<std::string>& passive_joints)
      : tree_(tree), tips_(tips), passive_joints_(passive_joints) {
    for (const auto& [link, joints] : tree.below) {
      for (const TreeJoint& joint : joints) leaders_.insert(joint.leader);
    }
    survey(tree.root);
    follow({.base = tree.root}, tree.root);
  }

  Anatomy anatomy;

 private:
  struct Beyond {
    std::size_t depth = 0;  // The most commanded joints on any way out.
    bool has_tip = false;
  };

  Beyond survey(const std::string& link) {
    Beyond all{.has_tip = std::ranges::count(tips_, link) > 0};
    for (const TreeJoint& joint : tree_.below.at(link)) {
      const Beyond own = survey(joint.child);
      all = {std::max(all.depth, own.depth + (joint.is_commanded() ? 1 : 0)), all.has_tip || own.has_tip};
    }
    return beyond_[link] = all;
  }

  /// Adds the commanded joints beyond `link`: the nearest on each way out, or all.
  void collect(const std::string& link, bool all, Joints& found) const {
    for (const TreeJoint& joint : tree_.below.at(link)) {
      if (joint.is_commanded()) found.push_back(&joint);
      if (all || !joint.is_commanded()) collect(joint.child, all, found);
    }
  }

  [[nodiscard]] bool is_finger(const TreeJoint& joint, const Limb& limb, const Joints& beside) const {
    if (has_any(joint.name, {"finger", "gripper", "jaw", "claw", "knuckle", "thumb"}) &&
        !has_any(joint.name, {"gripper_rot", "gripper_roll", "gripper_pitch", "gripper_yaw", "gripperrot",
                              "gripperroll", "gripperpitch", "gripperyaw", "wrist"})) {
      return true;
    }
    if (limb.joints.size() < 3) return false;
    const auto depth = [&](const TreeJoint* own) { return beyond_.at(own->child).depth + 1; };
    if (depth(&joint) == 1 && (leaders_.contains(joint.name) || has_any(joint.child, {"finger", "jaw", "claw"}))) {
      return true;
    }
    // A hand is short branches on a long limb. A waist is long ones on a short limb.
    const std::size_t depth_max = std::min<std::size_t>(limb.joints.size(), 5);
    return beside.size() > 1 && std::ranges::all_of(beside, [&](auto* own) { return depth(own) <= depth_max; });
  }

  void follow(Limb limb, const std::string& link) {
    Joints next;
    collect(link, false, next);
    Joints onward;
    for (const TreeJoint* joint : next) {
      const bool finger = is_finger(*joint, limb, next) && !limb.joints.empty();
      const bool idle = has_any(joint->name, {"wheel", "caster"}) || passive_joints_.contains(joint->name);
      const bool ends = beyond_.at(joint->child).depth == 0 || has_any(joint->name, {"caster"});
      if (tips_.empty() ? !finger && !(idle && ends) : beyond_.at(joint->child).has_tip) {
        onward.push_back(joint);
        continue;
      }
      Joints branch{joint};
      collect(joint->child, true, branch);
      for (const TreeJoint* own : branch) {
        (finger && !passive_joints_.contains(own->name) ? limb.fingers : anatomy.left_out).push_back(own);
      }
    }
    if (onward.size() == 1 && !is_afloat(link, *onward[0])) {
      limb.joints.push_back(onward[0]);
      follow(std::move(limb), onward[0]->child);
      return;
    }
    if (!limb.joints.empty()) {
      limb.tip = tip_of(limb, link);
      anatomy.limbs.push_back(std::move(limb));
    }
    for (const TreeJoint* joint : onward) follow({.base = joint->parent, .joints = {joint}}, joint->child);
  }

  /// Whether a floating or planar joint lies between `link` and `next`.
  [[nodiscard]] bool is_afloat(const std::string& link, const TreeJoint& next, bool passed = false) const {
    return std::ranges::any_of(tree_.below.at(link), [&](const TreeJoint& joint) {
      if (&joint == &next) return passed;
      return !joint.is_commanded() && is_afloat(joint.child, next, passed || joint.is_free());
    });
  }

  /// Among the links that move with the limb's last joint: one that is given, or else that is named like a tool.
  [[nodiscard]] std::string tip_of(const Limb& limb, const std::string& last) const {
    const auto rank = [&](const std::string& link) {
      const Words tools{"tcp", "_tool0_", "_tool_", "end_effector", "_ee_", "gripper_frame", "grasp", "flange"};
      return std::pair{std::ranges::count(tips_, link) == 0, first_in(link, tools)};
    };
    std::vector<std::string> links{last};
    std::string best = last;
    bool forked = false;
    for (std::size_t i = 0; i < links.size(); ++i) {
      const std::string link = links[i];
      // With nothing to choose by, it is the furthest link before any fork.
      if (rank(link) < rank(best) || (!forked && rank(link) == rank(best))) best = link;
      forked |= tree_.below.at(link).size() > 1;
      for (const TreeJoint& joint : tree_.below.at(link)) {
        const auto leads = [&](const TreeJoint* own) { return own->name == joint.leader; };
        if (joint.type == "fixed" || std::ranges::any_of(limb.joints, leads)) links.push_back(joint.child);
      }
    }
    return best;
  }

  const Tree& tree_;
  const std::vector<std::string>& tips_;
  const std::set<std::string>& passive_joints_;
  std::set<std::string> leaders_;
  std::map<std::string, Beyond> beyond_;
};

}  // namespace

Expected<Anatomy> anatomy_of(const Tree& tree, const std::vector<std::string>& tips,
                             const std::set<std::string>& passive_joints) {
  std::vector<std::string_view> links;
  links.reserve(tree.below.size());
  for (const auto& [link, joints] : tree.below) links.push_back(link);
  for (const std::string& tip : tips) {
    if (!tree.below.contains(tip)) return failure("there is no link \"{}\"{}", tip, files::suggest(tip, links));
  }
  Anatomy anatomy = Dissector{tree, tips, passive_joints}.anatomy;
  if (anatomy.limbs.empty()) return failure("found no arm; name the link at its end with --tip");
  for (const std::string& tip : tips) {
    if (std::ranges::count(anatomy.limbs, tip, &Limb::tip) == 0) return failure("link {} is not at an arm's end", tip);
  }
  return anatomy;
}

}  // namespace linegate::setup
