#include "guard/setup/description.hpp"

#include <tinyxml2.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>

#include "common/files/file.hpp"
#include "common/files/text.hpp"
#include "common/files/yaml.hpp"
#include "guard/robot/urdf.hpp"

namespace linegate::setup {
namespace {

using files::Setting;
using tinyxml2::XMLElement;

constexpr std::size_t file_bytes_max = 32 << 20;
constexpr std::size_t links_max = 1000;

std::vector<const XMLElement*> children(const XMLElement& parent, const char* name = nullptr) {
  std::vector<const XMLElement*> all;
  for (const auto* child = parent.FirstChildElement(name); child; child = child->NextSiblingElement(name)) {
    all.push_back(child);
  }
  return all;
}

std::string attribute(const XMLElement* element, const char* name) {
  const char* value = element ? element->Attribute(name) : nullptr;
  return value ? value : "";
}

std::optional<double> number(const XMLElement* element, const char* name) {
  double value = 0;
  const bool found = element && element->QueryDoubleAttribute(name, &value) == tinyxml2::XML_SUCCESS;
  return found && std::isfinite(value) ? std::optional{value} : std::nullopt;
}

/// An expanded file often keeps xacro's namespace, so that tells nothing.
bool uses_xacro(const XMLElement& element) {
  if (std::string_view{element.Name()}.starts_with("xacro:")) return true;
  for (const auto* own = element.FirstAttribute(); own; own = own->Next()) {
    if (std::string_view{own->Value()}.find("${") != std::string_view::npos) return true;
  }
  return std::ranges::any_of(children(element), [](const XMLElement* child) { return uses_xacro(*child); });
}

Expected<std::unique_ptr<tinyxml2::XMLDocument>> parse(const std::string& xml, const std::filesystem::path& file,
                                                       const char* extension) {
  if (xml.find('\0') != std::string::npos) return files::not_utf8(file.string(), 1);
  auto document = std::make_unique<tinyxml2::XMLDocument>();
  if (document->Parse(xml.data(), xml.size()) != tinyxml2::XML_SUCCESS) {
    return failure("{}:{}: not valid XML ({})", file.string(), document->ErrorLineNum(), document->ErrorName());
  }
  const XMLElement* robot = document->FirstChildElement("robot");
  if (!robot) return failure("{} has no <robot> element", file.string());
  if (!uses_xacro(*robot)) return document;
  auto expanded = (file.extension() == ".xacro" ? file.stem() : file.filename()).replace_extension(extension);
  if (expanded == file.filename()) expanded = "expanded-" + expanded.string();
  return failure("{} is xacro; expand it first, and name the result:\n  xacro {} -o {}", file.string(),
                 for_shell(file.string()), for_shell(expanded.string()));
}

TreeJoint joint_of(const XMLElement& element) {
  TreeJoint joint{.name = attribute(&element, "name"),
                  .type = attribute(&element, "type"),
                  .parent = attribute(element.FirstChildElement("parent"), "link"),
                  .child = attribute(element.FirstChildElement("child"), "link"),
                  .leader = attribute(element.FirstChildElement("mimic"), "joint")};
  const XMLElement* safety = element.FirstChildElement("safety_controller");
  const auto low = number(safety, "soft_lower_limit");
  const auto high = number(safety, "soft_upper_limit");
  if (low && high && *low < *high && joint.type != "continuous") joint.more = {.low = low, .high = high};
  const XMLElement* limit = element.FirstChildElement("limit");
  for (const char* name : {"drake:acceleration", "acceleration"}) {
    if (const auto value = number(limit, name); value > 0) joint.more.acceleration = value;
  }
  if (const auto value = number(limit, "jerk"); value > 0) joint.more.jerk = value;
  return joint;
}

/// ROS 2 puts parameters under a node's name and `ros__parameters`.
std::optional<Setting> find_joint_limits(const Setting& setting) {
  if (!setting.is_map()) return {};
  if (setting["joint_limits"]) return setting["joint_limits"];
  for (const Setting& inner : setting.entries()) {
    if (auto found = find_joint_limits(inner)) return found;
  }
  return {};
}

constexpr std::string_view degrees_word = "degrees";

std::optional<double> quantity(const Setting& setting) {
  if (!setting) return {};
  const std::string text = setting.text();
  const bool in_degrees = text.starts_with(degrees_word);
  const char* digits = text.c_str() + (in_degrees ? degrees_word.size() : 0);
  char* end = nullptr;
  const double value = in_degrees ? std::strtod(digits, &end) * std::numbers::pi / 180 : setting.number();
  if (!std::isfinite(value) || (in_degrees && (end == digits || *end))) {
    setting.fail(fmt::format("{} must be a finite number", setting.name()));
  }
  return value;
}

Stated stated_of(const Setting& joint) {
  // MoveIt reads a rate only if its flag is set, and a position unless there is none.
  const auto rate = [&](std::string_view name) -> std::optional<double> {
    const Setting flag = joint[fmt::format("has_{}_limits", name)];
    if (!flag || !flag.flag()) return {};
    const Setting most = joint[fmt::format("max_{}", name)];
    const auto value = quantity(most);
    if (!value) most.fail(fmt::format("{} is true, but {} is missing", flag.name(), most.key()));
    // A deceleration is written as a negative number.
    if (name == "deceleration") return *value == 0 ? std::nullopt : std::optional{std::abs(*value)};
    if (*value < 0) most.fail(fmt::format("{} cannot be negative", most.name()));
    return *value == 0 ? std::nullopt : value;
  };
  Stated stated{.velocity = rate("velocity"),
                .acceleration = rate("acceleration"),
                .jerk = rate("jerk"),
                .torque = rate("effort")};
  if (const auto slowing = rate("deceleration")) {
    stated.acceleration = std::min(*slowing, stated.acceleration.value_or(*slowing));
  }
  if (const Setting flag = joint["has_position_limits"]; !flag || flag.flag()) {
    stated.low = quantity(joint["min_position"]);
    stated.high = quantity(joint["max_position"]);
  }
  return stated;
}

}  // namespace

Expected<Tree> read_urdf(const std::filesystem::path& file) {
  auto xml = files::read_file(file, file_bytes_max);
  if (!xml) return unexpected(xml.error());
  const auto document = parse(*xml, file, ".urdf");
  if (!document) return unexpected(document.error());
  const XMLElement& robot = *(*document)->FirstChildElement("robot");

  Tree tree{.xml = std::move(*xml)};
  std::set<std::string> roots;
  for (const XMLElement* link : children(robot, "link")) {
    tree.below[*roots.insert(attribute(link, "name")).first];
    for (const XMLElement* collision : children(*link, "collision")) {
      const XMLElement* geometry = collision->FirstChildElement("geometry");
      tree.has_collision_shapes = true;
      tree.has_collision_meshes |= geometry && geometry->FirstChildElement("mesh");
    }
  }
  if (roots.empty()) return failure("{} has no <link>, so it is not a URDF", file.string());
  if (roots.size() > links_max) return failure("{} has more than {} links", file.string(), links_max);
  for (const XMLElement* element : children(robot, "joint")) {
    TreeJoint joint = joint_of(*element);
    roots.erase(joint.child);
    tree.below[joint.parent].push_back(std::move(joint));
  }
  tree.root = roots.empty() ? "" : *roots.begin();
  // The guard's own reader says whether this is one tree of valid joints.
  if (const auto valid = guard::root_from_link(tree.xml, tree.root); !valid) {
    return failure("{}: {}", file.string(), valid.error());
  }
  return tree;
}

Expected<Semantics> read_srdf(const std::filesystem::path& file, const Tree& tree) {
  const auto document = files::read_file(file, file_bytes_max).and_then([&](const std::string& xml) {
    return parse(xml, file, ".srdf");
  });
  if (!document) return unexpected(document.error());
  const XMLElement& robot = *(*document)->FirstChildElement("robot");
  if (robot.FirstChildElement("link"))
    return failure("{} has a <link>, so it is a URDF and not an SRDF", file.string());

  Semantics semantics;
  const auto disable = [&](const std::string& one, const std::string& other) {
    bool known = true;
    for (const std::string& link : {one, other}) {
      if (tree.below.contains(link)) continue;
      semantics.unknown_links.insert(link);
      known = false;
    }
    if (known && one != other) semantics.disabled_pairs.insert(std::minmax(one, other));
  };
  for (const XMLElement* element : children(robot, "disable_default_collisions")) {
    for (const auto& [link, joints] : tree.below) disable(attribute(element, "link"), link);
  }
  for (const XMLElement* element : children(robot, "enable_collisions")) {
    const std::string one = attribute(element, "link1");
    const std::string other = attribute(element, "link2");
    semantics.disabled_pairs.erase(std::minmax(one, other));
  }
  for (const XMLElement* element : children(robot, "disable_collisions")) {
    disable(attribute(element, "link1"), attribute(element, "link2"));
  }
  if (semantics.disabled_pairs.empty() && !semantics.unknown_links.empty()) {
    return failure("{} is for another robot: the URDF has no link {}", file.string(), *semantics.unknown_links.begin());
  }
  std::vector<const XMLElement*> holders = children(robot, "group");
  holders.push_back(&robot);
  for (const XMLElement* holder : holders) {
    for (const auto* joint : children(*holder, "passive_joint"))
      semantics.passive_joints.insert(attribute(joint, "name"));
  }
  return semantics;
}

Expected<std::map<std::string, Stated>> read_joint_limits(const std::filesystem::path& file) {
  auto given = files::read_file(file, file_bytes_max);
  if (!given) return unexpected(given.error());
  if (given->find('\0') != std::string::npos) return files::not_utf8(file.string(), 1);
  // Universal Robots write "!degrees 360", for xacro. A setting drops its tag, so each is made part of its value.
  std::string& yaml = *given;
  for (std::size_t at = 0; (at = yaml.find(" !", at)) != std::string::npos;) yaml[++at] = ' ';
  return files::read_settings(Setting::parse(yaml, file), [](const Setting& root) {
    const auto joints = find_joint_limits(root);
    if (!joints) root.fail("there is no \"joint_limits:\" with a joint's name under it");
    std::map<std::string, Stated> all;
    for (const Setting& joint : joints->entries()) all[joint.key()] = stated_of(joint);
    return all;
  });
}

std::string for_shell(const std::string& text) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::string_view{"_-./"}.find(c) < 4; };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? std::string{"'\\''"} : std::string{c};
  return quoted + "'";
}

}  // namespace linegate::setup
