"""The guard's model and its torque cap, judged by Pinocchio."""

import numpy as np
import pinocchio as pin
import pytest
from linegate.guard import Config

TIPS = {
    "ur5_robot": "tool0",
    "panda": "panda_rightfinger",
    "iiwa14_no_collision": "iiwa_link_ee",
    "j2n6s300_standalone": "j2n6s300_end_effector",
    "irb5400": "tool0",
    "lrmate200id": "tool0",
    "open_manipulator_robot": "gripper_link",
    "tx40_mdh_modified": "tool0",
}


class Oracle:
    """Joints off the chain stand at zero. `mimics` maps a joint on the chain to its leader and multiplier."""

    def __init__(self, urdf, names, mimics=None):
        self.model = pin.buildModelFromUrdf(str(urdf))
        self.data = self.model.createData()
        moved = {name: (name, 1) for name in names} | (mimics or {})
        self.spread = np.zeros((self.model.nv, len(names)))
        for name, (leader, ratio) in moved.items():
            if self.model.existJointName(name) and leader in names:
                self.spread[self.model.joints[self.model.getJointId(name)].idx_v, names.index(leader)] = ratio

    def position(self, q):
        return pin.integrate(self.model, pin.neutral(self.model), self.spread @ q)

    def torque(self, q, v, a):
        return self.spread.T @ pin.rnea(self.model, self.data, self.position(q), self.spread @ v, self.spread @ a)


def assert_agrees(config, oracle, tip):
    frame = oracle.model.getFrameId(tip)
    for q, v, a in np.random.default_rng(0).uniform(-3, 3, (50, 3, len(config.outputs))):
        ours = config.model(q, v, a)
        where = oracle.model, oracle.data, oracle.position(q)
        jacobian = pin.computeFrameJacobian(*where, frame, pin.LOCAL_WORLD_ALIGNED) @ oracle.spread
        pin.framesForwardKinematics(*where)
        assert np.abs(ours.pose - oracle.data.oMf[frame].homogeneous).max() < 1e-9
        assert np.abs(ours.jacobian - jacobian).max() < 1e-9
        assert np.abs(ours.torque - oracle.torque(q, v, a)).max() < 1e-9


@pytest.mark.parametrize("robot", TIPS)
def test_public_arms_agree_with_pinocchio(robot, public, configure):
    urdf = public / f"urdf/{robot}.urdf"
    config = Config(configure(urdf, {"torque": "off"}, tip=TIPS[robot]))
    oracle = Oracle(
        urdf, config.outputs, {"joint5b": ("joint5", -1), "panda_finger_joint2": ("panda_finger_joint1", 1)}
    )
    if robot == "panda":  # The leading finger is off the chain.
        oracle.spread[7] = 0
    assert_agrees(config, oracle, TIPS[robot])


def test_a_long_chain_of_every_kind_of_joint_agrees_with_pinocchio(tmp_path, configure):
    random = np.random.default_rng(3)
    xml = "<robot name='r'><link name='l0'/>"
    for i in range(1, 18):
        xyz, rpy, axis, centre = (" ".join(map(str, random.uniform(-0.3, 0.3, 3))) for _ in range(4))
        xml += f"""<link name='l{i}'><inertial><origin xyz='{centre}' rpy='{rpy}'/><mass value='0.2'/>
            <inertia ixx='0.02' iyy='0.03' izz='0.04' ixy='0.001' ixz='0.002' iyz='0.003'/></inertial></link>
            <joint name='j{i}' type='{["revolute", "continuous", "prismatic", "revolute", "fixed"][i % 5]}'>
            <parent link='l{i - 1}'/><child link='l{i}'/><origin xyz='{xyz}' rpy='{rpy}'/><axis xyz='{axis}'/>
            <limit lower='-1' upper='1' velocity='1' effort='9'/>
            {"<mimic joint='j3' multiplier='-0.5'/>" if i == 8 else ""}</joint>"""
    urdf = tmp_path / "long.urdf"
    urdf.write_text(xml + "</robot>")
    config = Config(configure(urdf, {"torque": "off"}))
    assert len(config.outputs) == 13
    assert_agrees(config, Oracle(urdf, config.outputs, {"j8": ("j3", -0.5)}), "l17")


def test_the_torque_cap_holds_in_position_mode(public, configure):
    urdf = public / "urdf/ur5_robot.urdf"
    config = Config(configure(urdf, {"acceleration": 30, "torque": 85}, tip="tool0"))
    q = config.filter(np.random.default_rng(0).uniform(-3, 3, (12, 6)).repeat(900, axis=0), start=np.zeros(6)).values
    oracle = Oracle(urdf, config.outputs)
    motion = zip(q[1:-1], (q[2:] - q[:-2]) / 2e-3, np.diff(q, 2, axis=0) / 1e-6, strict=True)
    share = np.abs([oracle.torque(*state) for state in motion]) / [85, 85, 85, 28, 28, 28]
    assert 0.95 < share.max() <= 1


def test_the_recorded_tx40_run(public, configure):
    motors = np.loadtxt(public / "trajectory/tx40_pos_read_data.csv", delimiter=",", skiprows=1)[::5]
    q = motors / [32, 32, 45, -48, 45, 32] + [0, -np.pi / 2, np.pi / 2, 0, 0, 0]
    q[:, 5] -= q[:, 4]
    speeds = np.array([5.009, 5.009, 7.504, 7.15, 5.585, 12.217])
    urdf = public / "urdf/tx40_mdh_modified.urdf"
    limits = {"acceleration": 500, "jerk": 1e6, "torque": "off"}

    faster = {f"joint_{i + 1}": {"velocity": 1.1 * speed} for i, speed in enumerate(speeds)}
    passed = Config(configure(urdf, {**limits, "joints": faster})).filter(q)
    assert set(passed.verdict) == {"pass"}
    assert np.array_equal(passed.values, q)

    limited = Config(configure(urdf, limits)).filter(q)
    assert set(limited.verdict) == {"pass", "limited"}
    assert (np.abs(np.diff(limited.values, axis=0)) <= speeds * 1e-3 + 1e-12).all()
    assert np.abs(limited.values - q).max() < 0.15
