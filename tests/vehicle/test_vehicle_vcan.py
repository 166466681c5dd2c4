"""Real CAN FD frames, through a real kernel's vcan, in a QEMU guest."""

import json
import sys

import cantools
import e2e
import pytest
from guest import qemu
from vehicle_rig import CAR, EXAMPLES, GUARD

# The guest is slow, so it only sends prepared frames, and writes down what comes back.
CHASSIS = """
import os, socket, struct, subprocess, sys
os.chdir(os.environ["SHARED"])
bus = socket.socket(socket.AF_CAN, socket.SOCK_RAW, socket.CAN_RAW)
bus.setsockopt(socket.SOL_CAN_RAW, socket.CAN_RAW_FD_FRAMES, 1)
bus.bind(("vcan0",))
bus.settimeout(60)
guard = subprocess.Popen([sys.argv[1], "run", "car.yaml"], stdout=subprocess.PIPE, env={"XDG_STATE_HOME": "/tmp"})
guard.stdout.readline()
with open("heard", "wb") as heard:
    for line in open("frames"):
        bus.send(struct.pack("=IB3x64s", 0x1A0, 16, bytes.fromhex(line)))
        heard.write(bus.recv(72))
    while not (frame := bus.recv(72))[11] & 2:
        heard.write(frame)
    heard.write(frame)
guard.terminate()
print(guard.stdout.read().decode())
sys.exit(guard.wait())
"""


@pytest.mark.skipif(bool(qemu.missing()), reason=qemu.missing())
def test_can_fd_frames_pass_both_ways_through_vcan(tmp_path):
    database = cantools.database.load_file(EXAMPLES / "vehicle.dbc")
    frames = []
    for counter in range(20):
        frame = bytearray(
            database.encode_message("MOTION", {"CRC": 0, "COUNTER": counter, "TIME": 0, "SPEED": 0, "STEERING": 0.25})
        )
        e2e.p05.e2e_p05_protect(frame, 0x1A0, increment_counter=False)
        frames.append(frame)
    frames[-1][9] ^= 4
    protection = {"profile": 5, "data_id": 0x1A0}
    send = {"source": "bus", "message": "DRIVE", "signals": {"speed": "SPEED", "steering": "STEERING"}}
    config = CAR | {
        "period": "16ms",
        "buses": {
            "sources": {"bus": {"can": "vcan0", "dbc": str(EXAMPLES / "vehicle.dbc")}},
            "messages": {"MOTION": {"source": "bus", "deadline": "20s", "e2e": protection}},
        },
        "run": {
            "ring": "/tmp/linegate-ring",
            "priority": 0,
            "state": {"speed": "MOTION.SPEED", "steering": "MOTION.STEERING"},
            "send": send | {"verdict": "VERDICT", "e2e": {"profile": 5, "data_id": 0x1B0}},
        },
    }
    (tmp_path / "car.yaml").write_text(json.dumps(config))
    (tmp_path / "frames").write_text("\n".join(frame.hex() for frame in frames))
    (tmp_path / "chassis.py").write_text(CHASSIS)
    link = "/busybox ip link add vcan0 type vcan && /busybox ip link set vcan0 mtu 72 up"
    script = f"{link} && {sys.executable} -S $SHARED/chassis.py {GUARD}"
    result = qemu.run(script, modules=["vcan", "can_raw"], shared=tmp_path)
    assert result.status == 0, result.output
    assert "stop: corruption: MOTION" in result.output

    heard = (tmp_path / "heard").read_bytes()
    replies = [heard[at : at + 72] for at in range(0, len(heard), 72)]
    assert {reply[:5] for reply in replies} == {b"\xb0\x01\0\0\x0c"}
    assert all(e2e.p05.e2e_p05_check(reply[8:20], 0x1B0) for reply in replies)
    signals = [database.decode_message("DRIVE", reply[8:20]) for reply in replies]
    assert [entry["COUNTER"] for entry in signals] == [count % 256 for count in range(len(signals))]
    assert (signals[0]["VERDICT"], signals[-1]["VERDICT"]) == ("limited", "stop")
    assert signals[-1]["STEERING"] == pytest.approx(0.25)
