"""`flycube doctor`. Ports, mounts and processes are listed by mocks; the boards are emulated."""

import errno
import json
import os
from importlib import metadata
from types import SimpleNamespace

import pytest
import serial

from flycube_bus import slots
from flycube_ground.keys import new_key
from flycube_tools.doctor import bus, computer, ports
from flycube_tools.doctor.examination import examine
from flycube_tools.flashing import flash_drive

RADIO = ("frequency_khz=437000", "tx_power_dbm=13", "call_sign=TEST", "en_rf_on=high")
HEALTHY = {
    "radio": "ok", "mode": "nominal", "inhibit_min": 0, "bus_mv": 7400, "bus_ma": 28,
    "payload_mv": None, "battery_mv": 7400,
}  # fmt: skip


def usb(device, interface=None, board="A1", pid=0xEC44):
    return SimpleNamespace(
        device=device, interface=interface, vid=0x04D8, pid=pid, serial_number=board, location=None
    )


def troubles(findings, status="fault"):
    return {f.check: f"{f.detail} {f.mend}" for f in findings if f.status == status}


@pytest.fixture(autouse=True)
def attached(mocker):
    return SimpleNamespace(
        ports=mocker.patch("serial.tools.list_ports.comports", return_value=[]).return_value,
        mounts=mocker.patch("psutil.disk_partitions", return_value=[]).return_value,
        processes=mocker.patch("psutil.process_iter", return_value=[]).return_value,
    )


@pytest.fixture
def keys(tmp_path):
    new_key(tmp_path / "keys")
    return tmp_path / "keys"


@pytest.fixture
def drive(tmp_path, keys):
    drive = tmp_path / "drive"
    drive.mkdir()
    (drive / "boot_out.txt").write_text("Adafruit CircuitPython 8.2.0 on\nBoard ID:pycubed_v05\n")
    flash_drive(drive, "satellite", 3, keys, [*RADIO, "silence_min=0"], None, tmp_path / "old")
    return drive


@pytest.mark.skipif(os.name != "posix", reason="needs pseudo-terminals")
def test_an_emulated_board_is_found_and_examined(flycube, drive, keys, attached, tmp_path, mocker):
    boards = flycube.start("emulate", "--drive", drive, "--keys", keys, "--json")
    port = json.loads(boards.stdout.readline())["ports"]["3"]
    flycube.succeeds("cmd", "tx_inhibit", 60, "--yes", "--port", port, "--keys", keys)
    report = json.loads(flycube.succeeds("doctor", "--port", port, "--keys", keys, "--json"))
    statuses = {finding["check"]: finding["status"] for finding in report["findings"]}
    assert report["ok"]
    assert statuses.items() >= {"radio": "ok", "ADM1176": "ok", "inhibit": "warning"}.items()

    # With no interface names it has to ask, and here it asks the console first.
    far_end, console = os.openpty()
    (tmp_path / "COM3").symlink_to(port)
    (tmp_path / "COM4").symlink_to(os.ttyname(console))
    attached.ports += [usb(str(tmp_path / "COM3")), usb(str(tmp_path / "COM4"))]
    attached.mounts.append(SimpleNamespace(device="E", mountpoint=str(drive), fstype="FAT"))
    findings = examine(keys, None, None)
    typed = os.read(far_end, 4096)
    os.close(far_end)
    os.close(console)
    assert not troubles(findings)
    assert troubles(findings, "ok").keys() >= {"firmware", "circuitpython", "radio"}
    assert f"Node 3 answers on {tmp_path / 'COM3'}" in troubles(findings, "ok")["data port"]
    assert not set(typed) & set(b"\x03\x04\r\n")

    new_key(tmp_path / "other")
    mocker.patch("flycube_payload.link.serial_port.FIRST_ANSWER_S", 2.0)
    assert "another key" in troubles(examine(tmp_path / "other", port, None))["commands"]


def test_a_fault_fails_the_command_and_comes_with_its_mend(flycube, drive, keys):
    (drive / "code.py").write_text("edited")
    doctor = flycube.start("doctor", "--drive", drive, "--keys", keys)
    output, errors = doctor.communicate()
    assert (doctor.returncode, errors) == (1, "")
    assert "Not as in this release: code.py." in output
    assert "flycube flash" in output


@pytest.mark.parametrize(
    ("name", "content", "check"),
    [
        ("boot_out.txt", "CircuitPython 9.0.0\nBoard ID:pycubed_v05", "circuitpython"),
        ("slot0/flycube.json", "{", "settings"),
        ("slot0/flycube.key", "", "key"),
        ("slot0/flycube.key", json.dumps({"format": 1, "key": "00" * 16}), "key"),
        ("code.txt", "", "firmware"),
    ],
)
def test_each_fault_on_a_drive_is_named(drive, keys, name, content, check):
    (drive / name).write_text(content)
    assert list(troubles(examine(keys, None, drive))) == [check]


def test_after_an_update_the_slot_that_boots_is_the_one_checked(drive, keys):
    (drive / "slot0" / "lib" / "flycube_bus" / "bus.py").write_text("half written")
    (drive / "slot0/flycube.key").write_text("")
    (drive / slots.RECORD_FILES[1]).write_bytes(slots.pack_record(slots.CONFIRMED, 1, 0))
    assert not troubles(examine(keys, None, drive))
    (drive / "slot1" / "lib" / "flycube_bus" / "bus.py").unlink()
    assert "slot1/lib/flycube_bus/bus.py" in troubles(examine(keys, None, drive))["firmware"]


def test_boards_are_known_by_usb_identity(attached, tmp_path):
    attached.ports.append(usb("other", pid=0x000A))
    assert list(troubles(examine(tmp_path / "nowhere", None, None))) == ["keys", "boards"]
    attached.ports += [usb("a", "CircuitPython CDC2 control"), usb("b", "CircuitPython CDC")]
    attached.ports += [usb("c", board="B2"), usb("d", board="B2"), usb("e", board="C3")]
    found = {board: ports.candidates(own) for board, own in ports.usb_boards().items()}
    assert found == {"A1": ["a"], "B2": ["d", "c"], "C3": []}


@pytest.mark.parametrize(
    ("error", "mend"),
    [
        (serial.SerialException(errno.EACCES, "Permission denied"), "dialout"),
        (serial.SerialException(errno.EAGAIN, "Could not exclusively lock"), "Another program"),
        (serial.SerialException("PermissionError(13, 'Access is denied.')"), "Another program"),
    ],
)
def test_a_port_that_cannot_be_opened_says_why(mocker, error, mend):
    mocker.patch("serial.Serial", side_effect=error)
    assert mend in troubles(examine(None, "port", None))["data port"]


def test_modem_manager_matters_until_udev_hides_the_board(attached, tmp_path, mocker):
    mocker.patch.multiple(ports, _UDEV_DATA=tmp_path, _TTY_CLASS=tmp_path)
    assert not list(ports.check_modem_manager("", ["ttyACM1"]))
    attached.processes.append(SimpleNamespace(info={"name": "ModemManager"}))
    assert list(ports.check_modem_manager("", ["ttyACM1"]))
    (tmp_path / "ttyACM1").mkdir()
    (tmp_path / "ttyACM1" / "dev").write_text("166:1\n")
    (tmp_path / "c166:1").write_text("E:ID_MM_DEVICE_IGNORE=1\n")
    assert not list(ports.check_modem_manager("", ["ttyACM1"]))


def test_packages_are_compared_with_their_pins(mocker):
    pins = ["adafruit-x==1.0", "torch==2.0", "numpy==2.0", "pytest==9; extra == 'dev'"]
    installed = {"adafruit-x": "1.1", "torch": "2.0+cpu", "numpy": "2.1", "flycube": "1"}
    mocker.patch.object(metadata, "requires", return_value=pins)
    mocker.patch.object(metadata, "version", side_effect=installed.get)
    found = [(f.status, f.detail.split()[0]) for f in computer.check_packages()]
    assert found == [("fault", "adafruit-x"), ("warning", "numpy")]


@pytest.mark.parametrize(
    ("change", "logged", "status", "mend"),
    [
        ({"radio": "unconfigured"}, None, "fault", "call_sign"),
        ({"radio": "failed"}, None, "fault", "other en_rf_on"),
        ({"bus_mv": None}, None, "fault", "I2C"),
        ({"mode": "boot"}, None, "warning", "silence_min=0"),
        ({"battery_mv": None}, None, "warning", "Fit one"),
        ({}, "core_safe_mode", "fault", "supply"),
        ({}, "host_silent", "warning", "Pi"),
    ],
)
def test_each_trouble_in_telemetry_has_a_mend(change, logged, status, mend):
    log = [{"fault": logged, "detail": "", "resets": 2}] if logged else []
    [finding] = [f for f in bus.judge("", HEALTHY | change, log) if f.status != "ok"]
    assert finding.status == status
    assert mend in finding.mend
