import pytest

from guest import qemu

pytestmark = pytest.mark.skipif(bool(qemu.missing()), reason=qemu.missing())


def test_a_guest_has_its_modules_and_changes_only_the_shared_folder(tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    (tmp_path / "host").write_text("before")
    script = f"""
        /busybox ip link add vcan0 type vcan
        ls /sys/class/net > $SHARED/links
        cat {tmp_path}/host
        echo after > {tmp_path}/host
        exit 3
    """
    assert qemu.run(script, modules=["vcan"], shared=shared) == qemu.Result(3, "before")
    assert (shared / "links").read_text().split() == ["lo", "vcan0"]
    assert (tmp_path / "host").read_text() == "before"
