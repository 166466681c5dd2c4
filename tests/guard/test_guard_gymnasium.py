"""The action wrapper, with the real Gymnasium."""

import gymnasium
import numpy as np
import pytest
import yaml
from gymnasium.utils.env_checker import check_env
from linegate.guard.gymnasium import GuardActions, Span
from support.gate import ROOT

JOINTS = ["twist", "pitch", "roll", "elbow", "lift", "pan"]  # The reverse of the URDF's.
SPEEDS = np.array([4, 3, 3, 2.5, 2, 2])
DT = 0.02


class Arm(gymnasium.Env):
    """Goes wherever it is told, or at whatever speed."""

    dt = DT

    def __init__(self, count=6, reach=400, integrates=False, dtype=np.float64):
        self.action_space = gymnasium.spaces.Box(-reach, reach, (count,), dtype)
        self.observation_space = gymnasium.spaces.Dict(q=gymnasium.spaces.Box(-1e3, 1e3, (count,), np.float64))
        self.integrates = integrates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.q = np.zeros(self.action_space.shape)
        return {"q": self.q}, {}

    def step(self, action):
        assert action in self.action_space
        self.q = self.q + action * DT if self.integrates else action.astype(np.float64)
        return {"q": self.q}, 0.0, False, False, {}


@pytest.fixture
def wrap(configure):
    def make(env=None, settings=None, **more):
        file = configure(**{"period": "20ms", **(settings or {})})
        return GuardActions(env or Arm(), file, **{"joints": JOINTS, "units": "deg", "position": "q", **more})

    return make


def drive(env, actions):
    env.reset()
    return [env.step(action) for action in actions]


def test_a_wild_policy_keeps_the_limits_in_the_environments_order_and_units(wrap):
    actions = np.random.default_rng(0).uniform(-500, 500, (10, 6)).repeat(100, axis=0)
    q = np.radians([step[0]["q"] for step in drive(wrap(), actions)])
    assert (np.abs(q).max(axis=0) <= np.array([3, 2, 2.9, 2.6, 1.9, 2.9]) + 1e-12).all()
    share = np.abs(np.diff(q, axis=0)).max(axis=0) / DT / SPEEDS
    assert 0.99 < share.max() <= 1 + 1e-9 and np.abs(np.diff(q, 2, axis=0)).max() / DT**2 <= 10 + 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_legal_actions_pass_bit_for_bit(wrap, dtype):
    actions = np.outer(1 - np.cos(np.arange(300) * DT), [10, 20, -30, 7, 11, 13]).astype(dtype)
    steps = drive(wrap(Arm(dtype=dtype)), actions)
    assert np.array_equal([step[0]["q"] for step in steps], actions)
    assert {step[4]["guard"]["verdict"] for step in steps} == {"pass"}


def test_a_stop_brakes_and_only_then_truncates(wrap):
    env = wrap()
    steps = drive(env, [np.full(6, 100.0)] * 20 + [np.full(6, np.nan)] * 30)
    end = [step[3] for step in steps].index(True)
    q = np.radians([step[0]["q"] for step in steps[: end + 1]])
    assert end > 25 and np.array_equal(q[-1], q[-2]) and np.abs(np.diff(q, 2, axis=0)).max() / DT**2 <= 10 + 1e-6
    assert steps[end][4]["guard"]["cause"] == "bad_command"
    assert env.step(np.zeros(6))[4]["guard"]["verdict"] == "stop"
    assert drive(env, [np.zeros(6)])[0][4]["guard"]["verdict"] == "pass"


@pytest.mark.parametrize(("mode", "units", "order"), [("position", "rad", 2), ("velocity", "rad/s", 1)])
def test_a_box_that_could_cut_the_braking_short_is_refused_with_limits_that_fit_it(wrap, mode, units, order):
    def make(limits):
        env = Arm(reach=1, integrates=mode == "velocity", dtype=np.float32)
        return wrap(env, {"mode": mode, "limits": limits}, units=units, state_units="rad")

    with pytest.raises(ValueError, match="narrower than the guard's limits") as refusal:
        make({})
    env = make(yaml.safe_load(str(refusal.value).split("`")[1]))
    # A legal motion that runs into the box's side.
    sent = [step[4]["guard"]["action"] for step in drive(env, np.outer((np.arange(100) * DT) ** 2, np.full(6, 0.8)))]
    assert np.max(sent) == pytest.approx(1) and np.abs(np.diff(sent, order, axis=0)).max() / DT**order <= 10.001


def test_a_gripper_has_its_own_scale_and_an_unnamed_number_goes_through(tmp_path):
    arm = f"{{urdf: {ROOT}/examples/guard/arm.urdf, mode: position, limits: {{acceleration: 10, jerk: 5000}}}}"
    grip = "{type: gripper, limits: {position: [0, 0.03]}}"
    (file := tmp_path / "guard.yaml").write_text(f"period: 20ms\ngroups: {{arm: {arm}, grip: {grip}}}")
    declared = {"joints": ["grip", *JOINTS, None], "position": lambda seen: seen["q"][:7]}
    with pytest.raises(ValueError, match="must name the gripper grip"):
        GuardActions(Arm(8), file, units="deg", **declared)
    units = {"grip": Span((0, 100), (0, 0.04)), "*": "deg"}
    ((seen, *_),) = drive(GuardActions(Arm(8), file, units=units, state_units=units, **declared), [[100, *[0] * 6, 9]])
    assert seen["q"] == pytest.approx([75, *[0] * 6, 9])


def test_in_twist_mode_the_policy_moves_the_tool_and_the_environment_gets_joint_speeds(wrap):
    env = wrap(Arm(integrates=True), {"mode": "twist"}, units="rad/s", state_units="rad")
    env.reset()
    start = env.unwrapped.q = np.array([0, 0.8, 0, 1.2, 0.4, 0])
    env.step(np.zeros(6))
    end = [env.step([0, 0.1, 0, 0, 0, 0]) for _ in range(50)][-1][0]["q"]
    tip = [env._config.model(q[::-1]).pose[:3, 3] for q in (start, end)]
    assert tip[1] - tip[0] == pytest.approx([0, 0.1, 0], abs=0.005)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_gymnasium_accepts_it_and_can_make_it_again_and_in_a_vector(wrap):
    env = wrap(gymnasium.make(gymnasium.envs.registration.EnvSpec("Arm-v0", Arm)))
    check_env(env, skip_render_check=True)
    vector = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.make(env.spec)] * 2)
    (step,) = drive(vector, [np.array([[0.0] * 6, [90.0] * 6])])
    assert list(step[4]["guard"]["verdict"]) == ["pass", "limited"]


def test_gymnasiums_own_pendulum_keeps_to_a_torque_cap_and_a_speed(configure, tmp_path):
    # Its rod is 1 m and 1 kg, and stands upright at zero.
    inertia = '<inertia ixx="0.08333" iyy="0.08333" izz="0.001" ixy="0" ixz="0" iyz="0"/>'
    (tmp_path / "rod.urdf").write_text(f"""<robot name="r"><link name="base"/>
      <link name="rod"><inertial><origin xyz="0 0 0.5"/><mass value="1"/>{inertia}</inertial></link>
      <joint name="pivot" type="continuous"><parent link="base"/><child link="rod"/><axis xyz="0 1 0"/>
      <limit velocity="2" effort="15"/></joint></robot>""")
    settings = {"mode": "torque", "gravity": "guard", "rotor_inertia": 0, "period": "10ms"}
    file = configure(tmp_path / "rod.urdf", {"acceleration": 20, "torque_rate": 1000}, **settings)

    def top_speed(guarded):
        env = rod = gymnasium.make("Pendulum-v1", g=9.81).unwrapped
        rod.dt, rod.max_torque, rod.action_space = 0.01, 15, gymnasium.spaces.Box(-15, 15, (1,))
        if guarded:
            state = {"position": lambda _: rod.state[:1], "velocity": slice(2, 3), "state_units": "rad"}
            env = GuardActions(rod, file, joints=["pivot"], units="Nm", **state)
        env.reset(seed=0, options={"y_init": 0})
        return max(abs(env.step(np.array([10.0]))[0][2]) for _ in range(500))

    assert top_speed(guarded=False) == 8 and 1.8 < top_speed(guarded=True) <= 2


@pytest.mark.parametrize(
    ("settings", "more", "message"),
    [
        ({"period": "1ms", "command_period": "20ms"}, {}, "write `period: 20ms` and remove"),
        ({"period": "10ms"}, {}, "steps every 20 ms"),
        ({}, {"joints": JOINTS[:5]}, "must be a Box"),
        ({}, {"joints": [*JOINTS[:5], "pam"]}, "pam is not one of"),
        ({}, {"joints": [*JOINTS[:5], "lift"]}, "stand for pan"),
        ({}, {"units": "degrees"}, "not a unit"),
        ({}, {"units": {"pan": "deg"}}, "gives none for lift"),
        ({}, {"units": {"*": "deg", "pam": "rad"}}, "`units` names pam"),
        ({}, {"units": Span((-1, 1), (-3, 3))}, "state_units"),
        ({}, {"position": lambda seen: seen["q"][:2]}, "one number for each"),
    ],
)
def test_a_wrong_declaration_is_refused(wrap, settings, more, message):
    with pytest.raises(ValueError, match=message):
        wrap(None, settings, **more).reset()
