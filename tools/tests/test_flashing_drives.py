"""`flycube flash` on folders that stand in for drives. The list of mounts is always a mock."""

import errno
import json
import os
import struct
from types import SimpleNamespace

import pytest

from flycube_bus import slots
from flycube_ground.keys import new_key
from flycube_payload.errors import InputError
from flycube_tools import drive_changes
from flycube_tools.flashing import flash_drive, running_slot
from flycube_tools.uf2 import check_uf2, flash_uf2


def files(folder):
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in folder.rglob("*.*")}


@pytest.fixture(autouse=True)
def mounts(mocker):
    return mocker.patch("psutil.disk_partitions", return_value=[]).return_value


@pytest.fixture
def plug(tmp_path, mounts):
    def plug(name="PYCUBED", version="8.2.10", board="pycubed_v05", fstype="vfat", info=None):
        drive = tmp_path / name
        drive.mkdir()
        text = f"Adafruit CircuitPython {version} on 2024-02-14\r\nBoard ID:{board}\r\n"
        (drive / ("INFO_UF2.TXT" if info else "boot_out.txt")).write_text(info or text)
        mounts.append(SimpleNamespace(device=name, mountpoint=str(drive), fstype=fstype))
        return drive

    return plug


@pytest.fixture
def flash(tmp_path):
    new_key(tmp_path / "keys")

    def flash(drive=None, *sets, role="satellite", keys="keys", backups="backups", dry_run=False):
        keys, backups = tmp_path / keys, tmp_path / backups
        return "\n".join(flash_drive(drive, role, 1, keys, sets, None, backups, dry_run))

    return flash


@pytest.mark.parametrize("fstype", ["vfat", "msdos", "FAT"])
def test_the_one_board_is_found_among_other_drives(plug, flash, fstype):
    pico = plug("CIRCUITPY", board="raspberry_pi_pico")
    plug("copy", fstype="nfs")
    with pytest.raises(InputError, match="No PYCUBED drive"):
        flash()
    drive = plug("E", fstype=fstype)
    assert f"on {drive}. Eject" in flash()
    assert list(files(pico)) == ["boot_out.txt"]
    plug("F", board="pycubed_mram_v05")
    with pytest.raises(InputError, match=r"Several boards.*E, .*F"):
        flash()


@pytest.mark.parametrize(
    ("board", "message"),
    [
        ({"version": "7.0.0-alpha.1"}, "runs CircuitPython 7.0.0"),
        ({"version": "8.20.0"}, "needs 8.2"),
        ({"board": "raspberry_pi_pico"}, "does not name a PyCubed"),
        ({"info": "Model: PyCubed"}, "in its bootloader"),
    ],
)
def test_an_unfit_board_is_left_untouched(plug, flash, board, message):
    drive = plug(**board)
    with pytest.raises(InputError, match=message):
        flash(drive)
    assert len(files(drive)) == 1


def test_an_empty_folder_is_flashed_but_not_an_empty_stick(flash, tmp_path, mocker):
    (tmp_path / "folder").mkdir()
    (tmp_path / "stick").mkdir()
    assert "no board" in flash(tmp_path / "folder")
    mocker.patch("os.path.ismount", return_value=True)
    with pytest.raises(InputError, match="no board's drive"):
        flash(tmp_path / "stick")


def test_the_power_logger_is_refused_by_name(flash):
    with pytest.raises(InputError, match="satellite, ground, power-logger"):
        flash(role="logger")


def test_only_what_differs_is_written_and_what_it_displaces_is_kept(plug, flash, tmp_path, mocker):
    drive = plug()
    flash()
    old_keys = {name: data for name, data in files(drive).items() if name.endswith(".key")}
    mine = {"code.py": b"a", "code.txt": b"b"}
    for name, content in (mine | {"notes.txt": b"d"}).items():
        (drive / name).write_bytes(content)
    new_key(tmp_path / "other")
    before = files(drive)
    assert "Would back up and replace code.py" in flash(keys="other", dry_run=True)
    with pytest.raises(InputError, match="would be on the drive"):
        flash(keys="other", backups="PYCUBED/old")
    assert files(drive) == before
    assert not (tmp_path / "backups").exists()

    write = mocker.spy(drive_changes, "write_files")
    assert "present key is not" in flash(keys="other")
    assert set(write.call_args.args[0]) == {"slot0/flycube.key", "slot1/flycube.key", "code.py"}
    assert set(before) - set(files(drive)) == {"code.txt"}
    [backup] = (tmp_path / "backups").iterdir()
    assert files(backup) == mine | old_keys | {".gitignore": b"*\n"}
    if os.name == "posix":
        assert (backup / "slot0/flycube.key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", [b"", b"\xff\xfe\xff", b"[1]", b'{"role": 7}'])
def test_damaged_settings_do_not_block_flashing(plug, flash, damage):
    drive = plug()
    flash(drive)
    (drive / "slot0/flycube.json").write_bytes(damage)
    assert "damaged" in flash(drive, "call_sign=TEST")
    assert json.loads((drive / "slot0/flycube.json").read_text())["call_sign"] == "TEST"


def test_an_updated_board_keeps_the_settings_and_extension_that_it_ran(plug, flash):
    drive = plug()
    flash(drive, "call_sign=OLD")
    settings = drive / "slot1" / "flycube.json"
    settings.write_text(settings.read_text().replace("OLD", "NEW"))
    (drive / "slot1" / "extension.py").write_text("updated")
    (drive / slots.RECORD_FILES[1]).write_bytes(slots.pack_record(slots.CONFIRMED, 1, 0))
    assert "keeps its extension" in flash(drive)
    assert running_slot(drive) == drive / "slot0"
    assert json.loads((drive / "slot0/flycube.json").read_text())["call_sign"] == "NEW"
    assert (drive / "slot0/extension.py").read_text().strip() == "updated"


def test_space_is_counted_in_clusters(tmp_path, mocker):
    mocker.patch.object(drive_changes, "cluster_bytes", return_value=1024)
    usage = mocker.patch("shutil.disk_usage").return_value
    (tmp_path / "old").write_bytes(bytes(1024))
    # Two clusters for a, one for b, none more for old, and one for the folder's entries.
    changes = drive_changes.plan({"a": bytes(1025), "b": b"1", "old": b"1"}, tmp_path)
    usage.free = 4096
    drive_changes.check_space(changes)
    usage.free = 4095
    with pytest.raises(InputError, match="3 KiB free, and flashing needs 4 KiB"):
        drive_changes.check_space(changes)


def test_a_failed_write_is_noticed_and_names_the_backup(plug, flash, mocker):
    (plug() / "code.py").write_text("mine")
    real = drive_changes.write_files
    write = mocker.patch.object(drive_changes, "write_files")
    write.side_effect = OSError(errno.EROFS, "Read-only file system")
    with pytest.raises(InputError, match=r"firmware owns the drive.*copied to"):
        flash()
    write.side_effect = lambda image, drive, sync: real(image | {"boot.py": b"torn"}, drive)
    with pytest.raises(InputError, match=r"^boot\.py read back wrongly.*copied to"):
        flash()


def uf2(family=0x55114460, start=0x4000, magic=0x0A324655):
    flags = 0x2000 if family else 0
    heads = [(magic, 0x9E5D5157, flags, start + 256 * n, 256, n, 3, family) for n in range(3)]
    return b"".join(struct.pack("<8I476xI", *head, 0x0AB16F30) for head in heads)


@pytest.mark.parametrize("content", [uf2(), uf2(family=0)], ids=["family", "no family"])
def test_a_uf2_goes_only_to_a_pycubed_bootloader(plug, tmp_path, content):
    path = tmp_path / "circuitpython.uf2"
    path.write_bytes(content)
    other = plug("FEATHERBOOT", info="Model: Feather M4")
    with pytest.raises(InputError, match="No PYCUBEDBOOT"):
        flash_uf2(path, None, False)
    with pytest.raises(InputError, match="names a PyCubed"):
        flash_uf2(path, other, False)
    drive = plug("PYCUBEDBOOT", info="Model: PyCubed")
    flash_uf2(path, None, True)
    assert len(files(drive)) == 1
    flash_uf2(path, None, False)
    assert files(drive)["firmware.uf2"] == content


def test_a_uf2_block_that_is_not_for_flash_may_have_any_address(tmp_path):
    content = bytearray(uf2(family=0))
    struct.pack_into("<2I", content, 2 * 512 + 8, 0x0001, 0)
    (tmp_path / "commented.uf2").write_bytes(content)
    assert check_uf2(tmp_path / "commented.uf2") == content


BAD_UF2 = {
    "cut short": uf2()[:-1],
    "incomplete": uf2()[:-512],
    "not a UF2": uf2(magic=1),
    "family 0xe48bff56": uf2(family=0xE48BFF56),
    "not laid out": uf2(family=0, start=0x2000),
}


@pytest.mark.parametrize("message", BAD_UF2)
def test_a_wrong_uf2_is_refused(plug, tmp_path, message):
    drive = plug("PYCUBEDBOOT", info="Model: PyCubed")
    (tmp_path / "bad.uf2").write_bytes(BAD_UF2[message])
    with pytest.raises(InputError, match=message):
        flash_uf2(tmp_path / "bad.uf2", drive, False)
    assert len(files(drive)) == 1
