import math

from support.gate import ROOT, until
from vehicle_rig import CAR, guard, repeating

ARM = {"urdf": str(ROOT / "examples/guard/arm.urdf"), "limits": {"acceleration": 10, "jerk": 5000}}
ROBOT = {key: value for key, value in CAR.items() if key not in ("chassis", "limits")} | {
    "groups": {
        "left": ARM | {"mode": "position"},
        "grip": {"type": "gripper", "limits": {"position": [0, 1]}},
        "right": ARM | {"mode": "pose", "quaternion": "xyzw", "base_xyz": [0, 1, 0]},
    }
}


def test_the_loop_stops_all_groups_keeps_the_grip_and_leaves_one_record(run_guard):
    robot = run_guard(base=ROBOT)
    robot.command = [0.2, 0, 0, 0, 0, 0, 0.25, 0.2, 0, 0.8, 0, 0, 0, 1]
    measured = [0.0] * 6 + [1.0] + [0.0] * 6
    with robot.ring("driver") as driver, repeating(lambda: driver.send(measured)), robot.policy():
        until(lambda: robot.status["sent"]["left.pan"] == 0.2)
        robot.command = [*robot.command[:-1], math.nan]
        status = robot.wait_for(state="stop", cause="bad_command", records=1, at_rest=True)
    assert status["sent"]["grip"] == 0.25
    assert status["sent"]["right.lift"] != 0
    (record,) = robot.records
    assert "replay bit for bit" in guard("replay", record).stdout
