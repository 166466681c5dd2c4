#include "guard/robot/urdf_model.hpp"

#include <console_bridge/console.h>
#include <urdf_parser/urdf_parser.h>

#include <mutex>

namespace linegate::guard {
namespace {

/// Collects what urdfdom would print. Its logger is one for the whole process.
class Complaints : public console_bridge::OutputHandler {
 public:
  Complaints() { console_bridge::useOutputHandler(this); }
  ~Complaints() override { console_bridge::restorePreviousOutputHandler(); }
  void log(const std::string& text, console_bridge::LogLevel level, const char*, int) override {
    if (level >= console_bridge::CONSOLE_BRIDGE_LOG_ERROR && all.size() < 1000) all += (all.empty() ? "" : "; ") + text;
  }
  std::string all;
};

}  // namespace

Expected<urdf::ModelInterfaceSharedPtr> parse_urdf(const std::string& xml, std::string_view needed) {
  static std::mutex logger;
  const std::lock_guard lock{logger};
  Complaints complaints;
  auto model = urdf::parseURDF(xml);
  if (!model && xml.find("<xacro:") != std::string::npos) {
    return failure("this is xacro; expand it first: xacro FILE > robot.urdf");
  }
  if (!model || complaints.all.find(needed) != std::string::npos) {
    return failure("not a valid URDF: {}", complaints.all);
  }
  return model;
}

Frame frame_of(const urdf::Pose& pose) {
  // urdfdom makes this quaternion with the C library's sine. Rounding it to 42 bits hides that function's last bit,
  // so that every machine loads the same chain.
  const auto rounded = [](double part) { return std::round(part * 0x1p42) * 0x1p-42; };
  const auto& q = pose.rotation;
  return {rotation_of(normalised({Pair{rounded(q.x), rounded(q.y)}, Pair{rounded(q.z), rounded(q.w)}})),
          vector_of(pose.position)};
}

}  // namespace linegate::guard
