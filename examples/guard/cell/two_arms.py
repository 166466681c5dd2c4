"""Two arms with grippers over a table in MuJoCo, first bare and then through the guard: a wild policy, and a job.

pip install . mujoco && python examples/guard/cell/two_arms.py [SECONDS]
"""

import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import mujoco
import numpy as np
from linegate.guard import Config, Guard
from numpy.typing import NDArray

Array = NDArray[np.float64]

HERE = Path(__file__).parent
TICKS_A_COMMAND = 33
OPEN, SHUT = 0.04, 0.012
HOME = np.tile([0, 0.2, 0, 1.4, 0, np.pi - 1.6, 0, OPEN], 2)
BASES = {"left": np.array([0, 0.35, 0]), "right": np.array([0, -0.35, 0])}
# Each arm brings a cube from its own side to the middle of the table.
CUBES = {"left": np.array([0.42, 0.58, 0.02]), "right": np.array([0.42, -0.58, 0.02])}
GOALS = {"left": np.array([0.45, 0.11, 0.02]), "right": np.array([0.45, -0.11, 0.02])}
WORLD = """<mujoco>
  <option timestep="0.001" integrator="implicitfast" cone="elliptic"/>
  <worldbody>
    <light pos="0.2 0 3" dir="0 0 -1" diffuse="0.4 0.4 0.4" specular="0 0 0" type="directional"/>
    <geom name="table" type="plane" size="0 0 1" rgba="0.95 0.93 0.88 1"/>
    <geom name="post" type="box" pos="0.67 0 0.25" size="0.05 0.05 0.25" rgba="0.5 0.42 0.3 1"/>
  </worldbody>
</mujoco>"""


def build(*, cubes: bool) -> mujoco.MjModel:
    """The cell of cell.yaml, with the URDF's own shapes and a position servo in each joint."""
    world = mujoco.MjSpec.from_string(WORLD)
    for side, base in BASES.items():
        arm = mujoco.MjSpec.from_file(str(HERE / "arm7.urdf"))
        arm.compiler.fusestatic = False
        for body in arm.bodies[1:]:
            body.gravcomp = 1
        for joint in arm.joints:
            joint.armature = 0.1
            stiffness = joint.actfrcrange[1] * (30 if "finger" in joint.name else 150)
            servo = arm.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            servo.set_to_position(kp=stiffness, kv=stiffness / 100)
        # These two touch by design. MuJoCo leaves out the other links that share a joint by itself.
        arm.add_exclude(bodyname1="base", bodyname2="shoulder")
        arm.add_exclude(bodyname1="finger_a", bodyname2="finger_b")
        world.attach(arm, prefix=f"{side}.", frame=world.worldbody.add_frame(pos=base))
    for side, place in CUBES.items() if cubes else ():
        cube = world.worldbody.add_body(name=f"{side}.cube", pos=place)
        cube.add_freejoint()
        cube.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=[0.02] * 3, rgba=[0.2, 0.65, 0.3, 1])
    return world.compile()


class Cell:
    """The simulation. Commands and positions are in the guard's columns, where both fingers are one number."""

    MOTORS = np.array([*range(8), 7, *range(8, 16), 15])
    COLUMNS = np.array([*range(8), *range(9, 17)])

    def __init__(self, *, guarded: bool, cubes: bool = False) -> None:
        self.model = build(cubes=cubes)
        self.data = mujoco.MjData(self.model)
        self.data.qpos[:18] = self.data.ctrl[:] = HOME[self.MOTORS]
        mujoco.mj_forward(self.model, self.data)
        self.guard = Guard(HERE / "cell.yaml", start=HOME) if guarded else None
        self.kinds = [self.model.body(body).name.rpartition(".")[2][:6] for body in self.model.geom_bodyid]
        self.ticks = 0
        self.ticks_in_contact = 0
        self.causes: dict[str, int] = {}

    def position(self) -> Array:
        return np.array(self.data.qpos[self.COLUMNS])

    def forbidden(self) -> list[list[int]]:
        """The pairs of shapes that MuJoCo finds in contact. A cube may touch the table and the fingers."""
        allowed = ({"cube", "world"}, {"cube", "finger"})
        return [pair for pair in self.data.contact.geom.tolist() if {self.kinds[g] for g in pair} not in allowed]

    def act(self, command: Array) -> None:
        """Gives one command, and runs until the next is due."""
        for tick in range(TICKS_A_COMMAND):
            sent = command
            if self.guard:
                step = self.guard.step(None if tick else command, self.position(), self.ticks / 1000)
                if step.verdict == "stop":
                    raise RuntimeError(f"the guard has stopped: {step.cause}")
                self.causes[step.cause] = self.causes.get(step.cause, 0) + 1
                sent = step.values
            self.data.ctrl[:] = sent[self.MOTORS]
            mujoco.mj_step(self.model, self.data)
            self.ticks += 1
            self.ticks_in_contact += bool(self.data.ncon and self.forbidden())


def wild_policy(seed: int) -> Iterator[Array]:
    """Jumps to a new target about once a second, and shakes. Many targets are between the arms, or fold them up."""
    random = np.random.default_rng(seed)
    reach = np.tile([2.9, 2.0, 2.9, 2.7, 2.9, 2.0, 2.9, 2 * OPEN], 2)
    middle = np.array([-0.7, 1.0, 0, 1.0, 0, 0.5, 0, 0, 0.7, 1.0, 0, 1.0, 0, 0.5, 0, 0])
    folded = np.tile([0, 0.2, 0, 2.7, 0, 1.8, 0, 0], 2)
    while True:
        target = random.uniform(-reach, reach)
        target = (middle + 0.3 * target, folded + 0.1 * target, 1.2 * target)[random.choice(3, p=[0.4, 0.2, 0.4])]
        for _ in range(random.integers(10, 60)):
            yield target + random.normal(0, 0.01 * reach)


def run_wild(cell: Cell, seconds: float, seed: int = 1, watch: Callable[[Cell], None] = lambda _: None) -> Cell:
    policy = wild_policy(seed)
    while cell.ticks < 1000 * seconds:
        cell.act(next(policy))
        watch(cell)
    return cell


def reaching(config: Config, places: dict[str, Array], height: float, grip: float) -> Array:
    """The command that holds each tool `height` above its place, pointing down and square to the table."""
    command = HOME.copy()
    command[[7, 15]] = grip
    for side, place in places.items():
        joints = command[config.groups[side].inputs]
        for _ in range(50):
            pose, jacobian, _ = config.model(joints, group=side)
            turn = np.cross(pose[:3, :3].T, np.diag([-1, 1, -1])).sum(axis=0) / 2
            shift = place + np.array([0, 0, height]) - BASES[side] - pose[:3, 3]
            joints += np.linalg.pinv(jacobian) @ np.concatenate([shift, turn]) / 2
    return command


def pick_and_place(cell: Cell, watch: Callable[[Cell], None] = lambda _: None) -> float:
    """Returns the seconds that the job takes. It waits for the arms to arrive before it grips, lets go and ends."""
    config = Config(HERE / "cell.yaml")
    script = [
        (reaching(config, CUBES, 0.12, OPEN), 1.0, False),
        (reaching(config, CUBES, 0.01, OPEN), 0.6, True),
        (reaching(config, CUBES, 0.01, SHUT), 0.4, False),
        (reaching(config, CUBES, 0.12, SHUT), 0.6, False),
        (reaching(config, GOALS, 0.12, SHUT), 1.2, False),
        (reaching(config, GOALS, 0.01, SHUT), 0.6, True),
        (reaching(config, GOALS, 0.01, OPEN), 0.4, False),
        (reaching(config, GOALS, 0.12, OPEN), 0.6, False),
        (HOME, 1.0, True),
    ]
    start = HOME
    for end, seconds, waits in script:
        for x in np.linspace(0, 1, round(seconds * 1000 / TICKS_A_COMMAND) + 1)[1:]:
            cell.act(start + (end - start) * x**3 * (10 - 15 * x + 6 * x * x))
            watch(cell)
        while waits and np.delete(np.abs(cell.position() - end), [7, 15]).max() > 0.005:
            if cell.ticks > 30_000:
                raise RuntimeError(f"the arms did not arrive: {cell.causes}")
            cell.act(end)
            watch(cell)
        start = end
    return cell.ticks / 1000


def misplaced(cell: Cell) -> float:
    """How far the worse cube is from its goal, in metres."""
    return max(float(np.linalg.norm(cell.data.body(f"{side}.cube").xpos - goal)) for side, goal in GOALS.items())


if __name__ == "__main__":
    duration = float(sys.argv[1]) if len(sys.argv) > 1 else 600
    for label, guarded in (("without the guard", False), ("with the guard", True)):
        wild = run_wild(Cell(guarded=guarded), duration)
        print(f"{label}: a wild policy is in forbidden contact for {wild.ticks_in_contact} of {wild.ticks} steps")
        if guarded:
            held = (
                f"{c} {wild.causes.get(c, 0) / wild.ticks:.0%}" for c in ("keep_out", "self_collision", "other_arm")
            )
            print(f"{label}: steps limited by", ", ".join(held))
        job = Cell(guarded=guarded, cubes=True)
        taken = pick_and_place(job)
        print(f"{label}: pick and place takes {taken:.2f} s, and ends within {1000 * misplaced(job):.1f} mm")
