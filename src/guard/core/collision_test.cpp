// The link checks. LINEGATE_STEPS sets how many steps the random runs take in all, and LINEGATE_SEED the first seed.

#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <random>

#include "guard/core/allocations_test.hpp"
#include "guard/core/cell.hpp"
#include "guard/core/trial_test.hpp"

namespace linegate::guard {
namespace {

constexpr double margin = 0.01;
const std::string arm7 = "urdf: examples/guard/cell/arm7.urdf\ntip: tool\n";
const std::string table = "obstacles: {table: {point: [0, 0, 0], normal: [0, 0, 1]}}\n";
const Row ready{0, 0.5, 0, 1.4, 0, 1.2, 0};

std::string in_mode(const std::string& mode, int jerk = 5000) {
  return fmt::format("mode: {}\nperiod: 1ms\nquaternion: xyzw\nlimits: {{acceleration: 10, jerk: {}}}\n", mode, jerk);
}

struct Random {
  std::mt19937_64 engine;

  double within(double reach) { return reach * (static_cast<double>(engine() >> 11) * 0x1p-52 - 1); }
  Vec3 point(double reach) { return {within(reach), within(reach), within(reach)}; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return std::data(choices)[engine() % choices.size()];
  }
};

/// The least of a convex function along a capsule's axis, less its radius, by a search that knows nothing of shapes.
template <class Distance>
double searched_gap(const Capsule& capsule, const Distance& distance_at) {
  double low = 0;
  double high = 1;
  const auto at = [&](double share) { return distance_at(capsule.from + (capsule.to - capsule.from) * share); };
  while (high - low > 1e-7) {
    const double middle = (low + high) / 2;
    (at(middle - 1e-8) < at(middle + 1e-8) ? high : low) = middle;
  }
  return at(low) - capsule.radius;
}

double judged_gap(const Capsule& capsule, const Capsule& other) {
  return searched_gap(capsule, [&](const Vec3& point) { return distance_from_axis(other, point) - other.radius; });
}

double judged_gap(const Capsule& capsule, const Solid& solid) {
  return searched_gap(solid.own_from_world * capsule, [&](const Vec3& p) {
    const auto beyond = [](double x, double half) { return std::max(std::abs(x) - half, 0.0); };
    const Vec3& half = solid.half;
    return solid.is_box ? norm({beyond(p.x, half.x), beyond(p.y, half.y), beyond(p.z, half.z)}) : p.z;
  });
}

/// Follows every checked pair through a run. A pair is measured again once its parts have gone far enough to matter.
class Judge {
 public:
  explicit Judge(const Config& config) : config_(config), figures_(config.cell->figures) {
    for (std::size_t arm = 0; arm < figures_.size(); ++arm) {
      parts_.emplace_back(figures_[arm].parts.size());
      for (const Batch& batch : figures_[arm].batches) {
        for (std::size_t lane = 0; lane < lanes; ++lane) {
          if (batch.left_out[lane] == 0) pairs_.push_back({&batch, arm, batch.first + lane});
        }
      }
    }
  }

  void see(const Row& position) {
    for (std::size_t arm = 0; arm < figures_.size(); ++arm) {
      Placement placement;
      place(figures_[arm].chain, Trial::joints_of(position, config_.layout[figures_[arm].group].first_output),
            placement);
      for (std::size_t p = 0; p < parts_[arm].size(); ++p) {
        auto& [capsule, gone] = parts_[arm][p];
        const Capsule now = in_world(figures_[arm].parts[p], placement);
        gone += std::max(norm(now.from - capsule.from), norm(now.to - capsule.to));
        capsule = now;
      }
    }
    gap = unbounded;
    for (Pair& pair : pairs_) {
      const Batch& batch = *pair.batch;
      const Moving& own = parts_[pair.arm][pair.part];
      const Moving* other = batch.cause == Cause::keep_out ? nullptr : &parts_[batch.arm][batch.other];
      const double gone = own.gone + (other ? other->gone : 0);
      if (pair.gap - (gone - pair.gone) < 1.5 * margin && gone > pair.gone) {
        pair.gone = gone;
        pair.gap = other ? judged_gap(own.capsule, other->capsule)
                         : judged_gap(own.capsule, figures_[pair.arm].obstacles[batch.other].solid);
      }
      gap = std::min(gap, pair.gap);
      if (pair.gap < least) std::tie(least, cause) = std::pair{pair.gap, batch.cause};
    }
  }

  /// Of each pair.
  [[nodiscard]] Row gaps() const {
    Row all(pairs_.size());
    std::ranges::transform(pairs_, all.begin(), &Pair::gap);
    return all;
  }

  double gap = unbounded;    // The narrowest now, which is exact if it is under one and a half margins,
  double least = unbounded;  // and ever.
  Cause cause = Cause::none;

 private:
  struct Moving {
    Capsule capsule{};
    double gone = 0;
  };
  struct Pair {
    const Batch* batch;
    std::size_t arm, part;
    double gap = -unbounded;
    double gone = -1;
  };

  const Config& config_;
  const std::vector<Figure>& figures_;
  std::vector<std::vector<Moving>> parts_;
  std::vector<Pair> pairs_;
};

struct Watched : Trial {
  template <class Settings>
  Watched(const Settings& settings, const Row& start) : Trial(settings, start) {
    judge.see(position);
  }

  Result run(const Row& command, int steps) {
    for (int i = 0; i < steps; ++i) {
      step(command);
      judge.see(position);
    }
    return result;
  }

  Judge judge{guard.config()};
};

TEST(Distance, AgreesWithASearchInBothPrecisions) {
  Random random{std::mt19937_64{1}};
  for (int i = 0; i < 3000; ++i) {
    // Points, and segments that are parallel to each other or to a face, are the hard cases.
    const Vec3 way = random.pick({Vec3{}, identity.x, Vec3{1, 1, 0}, random.point(1), random.point(1)});
    const Vec3 from = random.point(1);
    const Capsule capsule{from, from + way * random.within(1), 0.05};
    const Vec3 other_from = random.point(1);
    const Capsule other{other_from, other_from + random.pick({way, way + random.point(1e-4), random.point(1)}), 0.02};
    EXPECT_NEAR(contact_of(capsule, other).gap, judged_gap(capsule, other), 1e-6);
    const Solid box{same_frame, Vec3{0.3, 0.3, 0.3} + random.point(0.3), true};
    EXPECT_NEAR(std::max(contact_of(capsule, box).gap, -capsule.radius), judged_gap(capsule, box), 1e-6);

    const auto four = [](const Capsule& c) { return Segment<Quad>{all(c.from), all(c.to - c.from)}; };
    EXPECT_NEAR(nearest(four(capsule), four(other)).distance()[2] - 0.07, judged_gap(capsule, other), 2e-4);
    EXPECT_NEAR(nearest(four(capsule), all(box.half)).distance()[1] - 0.05, judged_gap(capsule, box), 2e-4);
  }
}

TEST(Cover, HoldsEveryPointOfASolid) {
  Random random{std::mt19937_64{2}};
  for (int i = 0; i < 4; ++i) {
    const std::array corners{random.point(0.3), random.point(0.3), random.point(0.1), random.point(0.1)};
    std::vector<Facet> faces(4);
    for (std::size_t k = 0; k < 4; ++k) faces[k] = {{corners[k], corners[(k + 1) % 4], corners[(k + 2) % 4]}};
    const std::vector<Capsule> cover = fit_capsules(faces);
    for (int k = 0; k < 1000; ++k) {
      Vec3 point = corners[k % 4];
      for (const Vec3& corner : corners) point += (corner - point) * std::max(random.within(1), 0.0);
      ASSERT_TRUE(
          std::ranges::any_of(cover, [&](auto& c) { return distance_from_axis(c, point) <= c.radius + 1e-12; }));
    }
  }
}

TEST(Links, AreCheckedOnlyOnceConfigured) {
  EXPECT_EQ(
      config_of(example_arm + in_mode("position") + "keep_out: {point: [0, 0, 0], normal: [0, 0, 1]}").value()->cell,
      nullptr);
}

TEST(Links, AMistakeIsNamed) {
  for (const auto& [yaml, words] : std::vector<std::pair<std::string, std::string>>{
           {"collisions: {disabled_pairs: [[forarm, base]]}", "did you mean \"forearm\""},
           {"collisions: {disabled_pairs: [forearm, base]}", "is a list of pairs"},
           {"collisions: {margin: 10}", "is in metres"},
           {"collisions: {cover: nowhere.yaml}", "nowhere.yaml"},
           {"collisions: {ignore: [shoulder]}", "no link that moves"},
           {"collisions: {capsules: {tool: {from: [0, 0, 0], radius: -1}}}", "radius"},
           {"obstacles: {bin: {min: [0, 0, 1], max: [1, 1, 0]}}", "max below min"},
           {"obstacles: {lid: {point: [0, 0, 0.2], normal: [0, 0, 1]}}", "add [upper_arm, lid] to disabled_pairs"}}) {
    const auto config = config_of(fmt::format("{}{}{}", example_arm, in_mode("position"), yaml));
    ASSERT_FALSE(config) << yaml;
    EXPECT_NE(config.error().find(words), std::string::npos) << config.error();
  }
}

TEST(Links, AnArmSentThroughTheTableRestsAtTheMarginAndLeavesAgain) {
  Watched trial{arm7 + in_mode("position") + table, ready};
  EXPECT_EQ(trial.run({0, 1.6, 0, 1.0, 0, 0.5, 0}, 3000).cause, Cause::keep_out);
  EXPECT_LT(trial.speed(), 1e-4);
  EXPECT_NEAR(trial.judge.gap, margin, 2e-3);
  EXPECT_GT(trial.judge.least, 0.7 * margin);
  EXPECT_EQ(trial.run(ready, 1500).verdict, Verdict::pass);
  EXPECT_EQ(trial.position, ready);
  EXPECT_EQ(trial.broken(), "");
}

TEST(Links, AnArmThatIsPressedOnTheTableSlidesAlongIt) {
  const double down = 0.1;
  for (int run = 0; run < 8; ++run) {
    const std::string mode = std::array{"position", "velocity", "twist", "pose"}[run % 4];
    const std::string yaml = fmt::format("{}{}{}", arm7, in_mode(mode, run < 4 ? 5000 : 300), table);
    SCOPED_TRACE(yaml);
    Watched trial{yaml, {0, 0.95, 0, 1.5, 0, 0.69, 0}};
    const Frame from = trial.tip();
    const Quaternion q = quaternion_of(from.rotation);
    for (int step = 0; step < 2000; ++step) {
      const double t = step * 1e-3;
      trial.run(mode == "position"   ? Row{0.3 * t, 0.95 + down * t, 0, 1.5, 0, 0.69, 0}
                : mode == "velocity" ? Row{0.3, down, 0, 0, 0, 0, 0}
                : mode == "twist"
                    ? Row{0, 0.15, -down, 0, 0, 0}
                    : Row{from.origin.x, 0.15 * t, from.origin.z - down * t / 2, q.xy[0], q.xy[1], q.zw[0], q.zw[1]},
                1);
    }
    EXPECT_NE(trial.result.verdict, Verdict::pass);
    EXPECT_GT(trial.tip().origin.y, 0.25);
    EXPECT_LT(trial.judge.gap, 1.5 * margin);
    EXPECT_GT(trial.judge.least, margin / 2);
  }
}

TEST(Links, AnArmThatStartsInContactMayLeaveButGoNoDeeper) {
  for (const std::string obstacle :
       {"{point: [0, 0, 0.15], normal: [-0.3, 0, 1]}", "{min: [0.45, -0.2, 0], max: [0.7, 0.2, 0.3]}"}) {
    SCOPED_TRACE(obstacle);
    Watched trial{fmt::format("{}{}obstacles: {{lump: {}}}", arm7, in_mode("position"), obstacle), ready};
    const double begun = trial.judge.gap;
    ASSERT_LT(begun, 0);
    EXPECT_EQ(trial.run(ready, 10).verdict, Verdict::pass);
    const double height = trial.tip().origin.z;
    EXPECT_EQ(trial.run({0, 0.6, 0, 1.4, 0, 1.2, 0}, 500).cause, Cause::keep_out);
    EXPECT_GT(trial.judge.least, begun - 1e-4);
    EXPECT_GT(trial.tip().origin.z, height - 0.02);
    const Row up{0, 0, 0, 1.2, 0, 1.2, 0};
    trial.run(up, 1000);
    EXPECT_EQ(trial.position, up);
  }
}

TEST(Links, AnyMoveThatWidensEveryNarrowGapIsCarriedOut) {
  const std::string obstacles =
      "obstacles: {floor: {point: [0, 0, 0], normal: [0, 0, 1]}, wall: {min: [0.3, -0.5, 0], max: [0.32, 0.5, 0.6]}}";
  const auto config = config_of(arm7 + in_mode("position") + obstacles).value();
  const auto sluggish = config_of(arm7 + in_mode("position", 300) + obstacles).value();
  const auto gaps_at = [&](const Row& position) {
    Judge judge{*config};
    judge.see(position);
    return judge.gaps();
  };
  Random random{std::mt19937_64{3}};
  for (int found = 0; found < 12;) {
    Row from(7);
    Row to(7);
    for (std::size_t i = 0; i < 7; ++i) to[i] = (from[i] = random.within(1.9)) + random.within(0.03);
    const Row before = gaps_at(from);
    const auto widens = [](double gap, double later) { return later > std::min(gap + 0.002, 1.5 * margin); };
    if (std::ranges::min(before) > 0 || !std::ranges::equal(before, gaps_at(to), widens)) continue;
    ++found;
    Trial trial{found % 2 == 0 ? config : sluggish, from};
    trial.hold(to, 800);
    for (std::size_t i = 0; i < 7; ++i) EXPECT_NEAR(trial.position[i], to[i], 1e-3) << fmt::format("from {}", from);
  }
}

TEST(Links, AnAbsurdStateInTorqueModeStillGivesATorque) {
  Trial trial{arm7 + table +
                  "mode: torque\nperiod: 1ms\ngravity: robot\nrotor_inertia: 0.1\n"
                  "limits: {acceleration: 10, torque_rate: 1000}",
              ready};
  for (const double size : {1e2, 1e6}) {
    const Row state(7, size);
    const Result result = trial.guard.step({ready, trial.now}, {state, state, trial.now}, trial.now);
    trial.now += 1ms;
    EXPECT_TRUE(std::ranges::all_of(result.values, [](double torque) { return std::abs(torque) < 200; }));
  }
}

TEST(Links, AnArmCannotFoldIntoItselfUnlessThePairsAreDisabled) {
  const Row folded{0, 0.6, 0, 2.7, 0, 1.2, 0};
  Watched trial{arm7 + in_mode("position") + "collisions: {}", ready};
  EXPECT_EQ(trial.run(folded, 1500).cause, Cause::self_collision);
  EXPECT_GT(trial.judge.least, margin / 2);
  std::string pairs;
  for (const char* outer : {"forearm", "wrist_mount", "wrist", "hand", "finger_a", "finger_b"}) {
    for (const char* inner : {"base", "shoulder", "upper_arm", "elbow_mount"})
      pairs += fmt::format("[{}, {}], ", outer, inner);
  }
  Trial free{arm7 + in_mode("position") + "collisions: {disabled_pairs: [" + pairs + "]}", ready};
  EXPECT_EQ(free.hold(folded, 1500).verdict, Verdict::pass);
}

Row both(const Row& left, const Row& right) {
  Row row = left;
  row.push_back(0);
  row.insert(row.end(), right.begin(), right.end());
  row.push_back(0);
  return row;
}

TEST(Links, TwoArmsThatRushAtEachOtherStopApartAndReplayFromSavedMemory) {
  const auto config = load_config("examples/guard/cell/cell.yaml").value();
  const Row start = both(ready, ready);
  const Row clash = both({-1.2, 0.5, 0, 1.4, 0, 1.2, 0}, {1.2, 0.5, 0, 1.4, 0, 1.2, 0});
  Watched trial{config, start};
  const auto drive = [&](const Row& command, int steps) {
    for (int step = 0; step < steps; ++step) trial.run(step % 33 == 0 ? command : Row{}, 1);
  };
  drive(clash, 396);
  std::vector<std::byte> memory(trial.guard.memory_bytes());
  trial.guard.save(memory);
  Guard copy{config, start};
  copy.restore(memory);
  bool met = false;
  for (int step = 0; step < 400; ++step) {
    const Row command = step % 33 == 0 ? clash : Row{};
    const std::size_t before = allocations();
    const Result again = copy.step({command, trial.now}, trial.robot.state(trial.now), trial.now);
    ASSERT_EQ(allocations(), before);
    met |= trial.run(command, 1).cause == Cause::other_arm;
    ASSERT_EQ(trial.sent(), Row(again.values.begin(), again.values.end()));
  }
  EXPECT_TRUE(met);
  drive(start, 1500);
  EXPECT_EQ(trial.position, start);
  EXPECT_GT(trial.judge.least, margin / 2);
  EXPECT_LT(trial.judge.least, 3 * margin);
}

std::string random_cell(Random& random, const std::string& mode) {
  const int period_ms = mode == "torque" ? 1 : random.pick({1, 1, 1, 2, 8});
  std::string yaml = fmt::format("period: {}ms\ncommand_period: {}ms\n", period_ms, random.pick({period_ms, 32}));
  yaml += "obstacles:\n  table: {point: [0, 0, 0], normal: [0, 0, 1]}\n";
  for (int box = random.pick({0, 1, 3}); box > 0; --box) {
    const Vec3 centre{random.pick({-0.5, 0.5}), random.within(0.7), 0.5 + random.within(0.4)};
    const Vec3 half{random.pick({0.0, 0.02, 0.15}), random.pick({0.02, 0.2}), random.pick({0.02, 0.2})};
    const auto text = [](const Vec3& v) { return fmt::format("[{:.3f}, {:.3f}, {:.3f}]", v.x, v.y, v.z); };
    yaml += fmt::format("  box{}: {{min: {}, max: {}, ", box, text(centre - half), text(centre + half));
    yaml += fmt::format("rpy: {}}}\n", text(random.point(1) * random.pick({0, 1})));
  }
  yaml += "groups:\n";
  for (int arm = random.pick({1, 2}); arm > 0; --arm) {
    const int acceleration = random.pick({3, 10, 10, 40});
    const int jerk = random.pick({100, 1000, 5000, 100000});
    const char* file = random.pick({"arm.urdf", "cell/arm7.urdf", "cell/arm7.urdf", "telescope.urdf"});
    const int payload = random.pick({0, 0, 3});
    const char* more = random.pick({"", "", "", "", ", torque_rate: 1000", ", tool_speed: 1"});
    const char* wall = random.pick({"", "", "", "keep_out: {point: [-0.4, 0, 0], normal: [1, 0, 0]}, "});
    yaml += fmt::format(
        "  arm{}: {{urdf: examples/guard/{}, tip: tool, base_xyz: [0, {}, 0], mode: {}, quaternion: xyzw, {}"
        "gravity: robot, rotor_inertia: 0.05, payload: {{mass: {}}}, limits: {{acceleration: {}, jerk: {}{}}}}}\n",
        arm, file, arm == 1 ? 0.3 : -0.3, mode, wall, payload, acceleration, jerk,
        mode == "torque" ? ", torque_rate: 1000" : more);
  }
  return yaml;
}

/// There is one more robot: the seven-axis arm, whose third joint slides.
std::shared_ptr<const Config> load_cell(const std::string& yaml) {
  const auto read = [&](const std::filesystem::path& path) -> Expected<std::string> {
    if (path == "test.yaml") return yaml;
    if (path.stem() != "telescope") return files::read_file(path, 1 << 20);
    std::string urdf = files::read_file("examples/guard/cell/arm7.urdf", 1 << 20).value();
    for (const auto& [old, fresh] :
         {std::pair{R"("swivel" type="revolute")", R"("swivel" type="prismatic")"},
          {R"("-2.9" upper="2.9" velocity="2.2" effort="60")", R"("-0.1" upper="0.15" velocity="0.5" effort="400")"}}) {
      urdf.replace(urdf.find(old), std::strlen(old), fresh);
    }
    return urdf;
  };
  return load_config("test.yaml", read)
      .map_error([](const std::string& why) { throw std::runtime_error{why}; })
      .value();
}

Row random_command(Random& random, const Config& config) {
  Row row;
  const double size = random.pick({0.5, 1.0, 1.5});
  for (const GroupConfig& group : config.groups) {
    const auto& arm = std::get<ArmConfig>(group);
    if (arm.mode == Mode::twist || arm.mode == Mode::pose) {
      const Vec3 at = random.point(size * 0.6);
      const Quaternion q = normalised({Pair{random.within(1), random.within(1)}, Pair{random.within(1), 0.5}});
      row.insert(row.end(), {at.x, at.y, at.z, q.xy[0], q.xy[1], q.zw[0]});
      if (arm.mode == Mode::pose) row.push_back(q.zw[1]);
      continue;
    }
    for (const JointLimits& limits : arm.limits) {
      row.push_back(random.within(size) * (arm.mode == Mode::position   ? limits.high
                                           : arm.mode == Mode::velocity ? limits.velocity
                                                                        : limits.torque / 4));
    }
  }
  return row;
}

TEST(Links, NoPolicyMakesAContact) {
  constexpr int run_steps = 6000;
  const auto setting = [](const char* name, std::uint64_t otherwise) {
    return std::getenv(name) ? std::stoull(std::getenv(name)) : otherwise;
  };
  // The first run ends in a contact unless an arm with a low jerk keeps to the very stop that was checked.
  const std::uint64_t first = setting("LINEGATE_SEED", 346);
  const std::uint64_t runs = std::max<std::uint64_t>(setting("LINEGATE_STEPS", 30'000) / run_steps, 1);
  std::map<std::string, std::vector<double>> gaps;
  for (std::uint64_t seed = first; seed < first + runs; ++seed) {
    Random random{std::mt19937_64{seed}};
    const std::string mode = std::array{"position", "velocity", "twist", "pose", "torque"}[seed % 5];
    const std::string yaml = random_cell(random, mode);
    SCOPED_TRACE(fmt::format("LINEGATE_SEED={}\n{}", seed, yaml));
    const auto config = load_cell(yaml);
    Row start(config->outputs.size());
    for (double& joint : start) joint = random.within(0.1);
    Watched trial{config, start};
    if (trial.judge.gap < margin) continue;

    const int stop_at = random.pick({run_steps, run_steps * 3 / 4});
    const auto spacing = config->timing.command_period / config->timing.period;
    Row command;
    for (int step = 0, until = 0; step < run_steps; ++step) {
      if (step == until) {
        command = random_command(random, *config);
        until += static_cast<int>(random.pick({0.05, 0.3, 1.0, 2.0}) / trial.dt);
      }
      if (step == stop_at) trial.guard.stop();
      const Result result = trial.run(step % spacing == 0 ? command : Row{}, 1);
      ASSERT_EQ(result.verdict == Verdict::stop, step >= stop_at) << name_of(result.cause) << " in step " << step;
    }
    EXPECT_GT(trial.judge.least, margin / 4) << name_of(trial.judge.cause);
    EXPECT_EQ(trial.broken(), "");
    gaps[mode].push_back(trial.judge.least);
  }
  for (const auto& [mode, least] : gaps) {
    const auto within = [&](double gap) { return std::ranges::count_if(least, [&](double x) { return x < gap; }); };
    fmt::print("{}: {} runs, {} came within two margins, {} within half of one; the narrowest gap was {:.1f} mm\n",
               mode, least.size(), within(2 * margin), within(margin / 2), 1e3 * std::ranges::min(least));
  }
}

}  // namespace
}  // namespace linegate::guard
