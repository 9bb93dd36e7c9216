"""Updates through the real loader, firmware and host code, on emulated boards."""

import asyncio
import json
from contextlib import suppress

import pytest
from bench_kit import command, faults, telemetry

from flycube_bus import slots, update_commands
from flycube_ground.firmware_image import build_image, drive_files, write_files
from flycube_ground.update import UpdateError, confirm_update, firmware_status, send_update
from flycube_ground.update_image import build_number
from flycube_hil.constellation import Constellation
from flycube_hil.host import Host
from flycube_hil.peripherals import Nvm
from flycube_payload.errors import InputError
from flycube_payload.link.keys import Key

NEW_KEY = Key(bytes(range(100, 116)))
HANDLERS = "lib/flycube_bus/handlers.py"
PYCUBED = "lib/flycube_bus/pycubed.py"


def image_of(bench, node_id=1, key=None, extension=None):
    settings = json.loads((bench.boards[node_id].drive / "slot0/flycube.json").read_text())
    return build_image(settings, key or bench.key, extension)


def marked(bench, mark, **options):
    """Firmware that says on the console that it has started."""
    image = image_of(bench, **options)
    return image | {HANDLERS: image[HANDLERS] + f"print({mark!r})\n".encode()}


def call(bench, function, *args, via=1, to=1, **options):
    return bench.loop.run(function(bench.hosts[via].endpoint.commander, to, *args, **options))


def install(bench, image, **options):
    report = call(bench, send_update, image, **options)
    call(bench, confirm_update, image, **options)
    return report


def restarted(bench):
    bench.boards[1].console.clear()
    bench.boards[1].reset()
    bench.loop.run_for(5)
    return call(bench, firmware_status)


def without_usb_host(board):
    board.storage.has_usb_host = False
    board.storage.eject()


def rekey(bench, node_id, key):
    old = bench.hosts[node_id]
    old.power_off()
    bench.hosts[node_id] = Host(bench.loop, old._usb, key, old.store, old._random)

    async def power_on():
        bench.hosts[node_id].power_on()

    bench.loop.run(power_on())


@pytest.fixture
def bench():
    with Constellation([1], [0]) as bench:
        yield bench


@pytest.mark.parametrize("via", [0, 1], ids=["radio", "usb"])
def test_updates_alternate_between_slots_and_outlast_a_blank_nvm(bench, via):
    board = bench.boards[1]
    for slot, mark in ((1, "second"), (0, "third"), (1, "fourth")):
        image = marked(bench, mark)
        assert install(bench, image, via=via).files_sent == [HANDLERS]
        assert board.storage.readonly
        board.nvm.data[:] = b"\xff" * Nvm.SIZE
        status = restarted(bench)
        assert (status.slot, status.state, status.build) == (slot, "confirmed", build_number(image))
        assert board.console == [mark]


def test_only_changed_sectors_are_sent_and_nothing_is_allocated(bench):
    image = marked(bench, "second")
    assert install(bench, image).bytes_sent <= 1024
    assert bench.boards[1].storage.allocations == 0
    # The first slot lacks the change, and gets it from the second.
    assert install(bench, image).bytes_sent == 0
    assert restarted(bench).slot == 0
    assert bench.boards[1].console == ["second"]


def test_a_board_with_no_usb_host_opens_its_drive_without_a_reset(bench):
    board = bench.boards[1]
    without_usb_host(board)
    install(bench, marked(bench, "second"), via=0)
    assert (board.boots, board.storage.readonly) == (2, True)


def test_a_usb_host_that_left_without_ejecting_costs_a_reset(bench):
    board = bench.boards[1]
    board.storage.has_usb_host = False
    install(bench, marked(bench, "second"), via=0)
    assert (board.boots, board.storage.readonly) == (3, True)


def test_an_update_adds_and_removes_files_and_an_extension(bench):
    extension = b"import team.greeting\ndef install(bus): pass\n"
    library = {"lib/team/__init__.py": b"#", "lib/team/greeting.py": b"print('hello')"}
    for _ in slots.ROOTS:
        install(bench, image_of(bench, extension=extension) | library)
        restarted(bench)
        assert bench.boards[1].console == ["hello"]
    for _ in slots.ROOTS:
        install(bench, image_of(bench))
        restarted(bench)
        assert bench.boards[1].console == []
        assert "extension" not in dict(faults(bench, 1))


@pytest.mark.parametrize(
    "ending",
    [b"raise RuntimeError('bad')", b"def (", b"while True: time.sleep(1)", b"raise MemoryError"],
    ids=["crash", "syntax", "hang", "memory"],
)
def test_firmware_that_does_not_start_rolls_back_unaided(bench, ending):
    old = image_of(bench)
    call(bench, send_update, old | {PYCUBED: old[PYCUBED] + ending})
    bench.loop.run_for(30)
    status = call(bench, firmware_status, via=0, timeout_s=2)
    assert (status.slot, status.build, status.spare) == (0, build_number(old), "rolled_back")
    assert bench.boards[1].storage.readonly
    with pytest.raises(UpdateError, match="rolled back"):
        call(bench, confirm_update)


def test_unconfirmed_firmware_rolls_back_and_confirmed_firmware_stays(bench):
    without_usb_host(bench.boards[1])
    image = marked(bench, "second")
    call(bench, send_update, image, trial_s=60)
    bench.loop.run_for(50)
    assert call(bench, firmware_status).state == "trial"
    with pytest.raises(UpdateError, match="on trial"):
        call(bench, send_update, image)
    with pytest.raises(UpdateError, match="another build"):
        call(bench, confirm_update, image_of(bench))
    bench.loop.run_for(30)
    assert call(bench, firmware_status).slot == 0
    assert call(bench, send_update, image, trial_s=60).bytes_sent == 0
    call(bench, confirm_update, image)
    bench.loop.run_for(100)
    assert telemetry(bench, 1)["uptime_s"] >= 100


@pytest.mark.parametrize("reset", [False, True], ids=["window", "reset"])
def test_an_interrupted_update_resumes(bench, reset):
    image = image_of(bench) | {"lib/table.py": b"# 0123456789abc\n" * 32 * 40}
    storage = bench.boards[1].storage

    async def half(commander, node_id):
        sending = asyncio.create_task(send_update(commander, node_id, image))
        # Forty writes make room for the file.
        while storage.writes.count("slot1/lib/table.py") < 40 + 25:
            await asyncio.sleep(0.01)
        sending.cancel()

    call(bench, half, via=0)
    bench.loop.run_for(3000)
    if reset:
        assert restarted(bench).state == "confirmed"
        assert storage.readonly
    assert install(bench, image, via=0).bytes_sent == 15 * 512


def test_a_file_that_is_damaged_after_it_was_written_is_not_tried(bench):
    def damage(name):
        (bench.boards[1].drive / "slot1/lib/adafruit_rfm9x.py").write_text("damaged")

    with pytest.raises(UpdateError, match=r"adafruit_rfm9x\.py is damaged"):
        call(bench, send_update, marked(bench, "second"), on_file=damage)
    assert restarted(bench).slot == 0


def test_mistakes_are_refused_before_anything_is_written(bench):
    image = image_of(bench)
    with pytest.raises(InputError, match="for node 1, not node 0"):
        call(bench, send_update, image, to=0)
    with pytest.raises(InputError, match=r"lib/a\.mpy"):
        call(bench, send_update, image | {"lib/a.mpy": b"C"})
    with pytest.raises(UpdateError, match="does not have this update"):
        call(bench, confirm_update)
    assert command(bench, 1, 1, update_commands.OPEN, at_utc_s=1800000000).outcome == "refused"
    without_usb_host(bench.boards[1])
    command(bench, 1, 1, update_commands.OPEN)
    for name in ("code.py", "lib/../code.py", "flycube.key"):
        assert "not part" in command(bench, 1, 1, update_commands.FILE, name, 1, bytes(4)).reason
    assert bench.boards[1].storage.writes == []


def test_flashing_wins_over_an_update_and_a_trial(bench):
    flashed = image_of(bench)
    for act in (install, lambda bench, image: call(bench, send_update, image)):
        act(bench, marked(bench, "second"))
        write_files(drive_files(flashed), bench.boards[1].drive)
        status = restarted(bench)
        assert (status.slot, status.state, status.build) == (0, "confirmed", build_number(flashed))


def test_a_brown_out_is_logged_by_the_confirmed_slot_while_the_other_is_half_written(bench):
    install(bench, marked(bench, "second"))
    (bench.boards[1].drive / "slot0/lib/flycube_bus/recovery.py").write_text("def (")
    bench.boards[1].reset("BROWNOUT")
    bench.loop.run_for(30)
    assert ("core_safe_mode", "BROWNOUT") in faults(bench, 1)


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_key_is_replaced_by_radio_or_the_old_one_returns(bench, confirmed):
    on_air = []
    bench.air.tap = lambda _, frame: on_air.append(frame)
    for node_id in (1, 0):
        image = image_of(bench, node_id, NEW_KEY)
        call(bench, send_update, image, via=0, to=node_id, trial_s=120, board_only=True)
    secret = json.loads(NEW_KEY.file_text())["key"]
    assert not any(part in b"".join(on_air) for part in (secret.encode(), bytes.fromhex(secret)))
    rekey(bench, 0, NEW_KEY)
    assert call(bench, firmware_status, via=0, to=0).state == "trial"
    assert call(bench, firmware_status, via=0).state == "trial"
    for node_id in (1, 0) if confirmed else ():
        call(bench, confirm_update, via=0, to=node_id)
    bench.loop.run_for(200)
    for key in (NEW_KEY, bench.key):
        rekey(bench, 0, key)
        outcome = command(bench, 0, 1, "ping", timeout_s=15).outcome
        assert outcome == ("done" if (key is NEW_KEY) == confirmed else "unsent")


def cut_update(into_slot, monkeypatch, kind=None, index=None):
    """Returns the update's sectors, its count of nvm writes, and what runs after the cut."""
    with Constellation([1]) as bench, monkeypatch.context() as patch:
        board = bench.boards[1]
        old = image_of(bench)
        if into_slot == 0:
            install(bench, old)
        new = marked(bench, "new" + " " * 490, extension=b"def install(bus): pass")
        new["flycube.json"] = new["flycube.json"].replace(b"EMULATED", b"UPDATED")
        before = {"drive": len(board.storage.writes), "nvm": board.nvm.writes}
        cut = []

        def cut_power():
            cut.append(True)
            board.console.clear()
            board.reset()

        def write_nvm(nvm, where, value, write=Nvm.__setitem__):
            if kind == "nvm" and not cut and nvm.writes == before["nvm"] + index:
                nvm.data[where] = value
                nvm.data[6:] = b"\xff" * (Nvm.SIZE - 6)
                cut_power()
            write(nvm, where, value)

        async def until_cut(commander, node_id):
            async def update():
                with suppress(UpdateError):
                    await send_update(commander, node_id, new)
                    await confirm_update(commander, node_id, new)

            task = asyncio.create_task(update())
            while not (cut or task.done()):
                await asyncio.wait([task], timeout=0.5)
            task.cancel()

        patch.setattr(Nvm, "__setitem__", write_nvm)
        board.storage._cut_power = cut_power
        if kind == "drive":
            board.storage.cut_at_write = before["drive"] + index
        call(bench, until_cut)
        sectors = board.storage.writes[before["drive"] :]
        nvm_writes = board.nvm.writes - before["nvm"]
        assert bool(cut) == bool(kind)
        # So there is no write to the FAT, which the emulator could not tear.
        assert board.storage.allocations == 0

        bench.loop.run_for(5)
        status = call(bench, firmware_status)
        mark = board.console[-1].strip() if board.console else "old"
        assert status.build == build_number({"old": old, "new": new}[mark])
        assert telemetry(bench, 1)["mode"] == "nominal"
        if mark == "old":
            install(bench, new)
            assert restarted(bench).build == build_number(new)
        return sectors, nvm_writes, mark


@pytest.mark.parametrize("into_slot", [1, 0])
def test_power_cut_at_every_write_leaves_old_or_new_firmware(into_slot, monkeypatch):
    sectors, nvm_writes, _ = cut_update(into_slot, monkeypatch)
    assert nvm_writes >= 4
    assert sectors.count(f"slots/{into_slot}/") >= 2
    assert f"slot{into_slot}/" in sectors
    assert all(name.startswith((f"slot{into_slot}/", f"slots/{into_slot}/")) for name in sectors)
    cuts = [("drive", index) for index in range(len(sectors))]
    cuts += [("nvm", index) for index in range(nvm_writes)]
    print("cuts", len(cuts))
    assert {cut_update(into_slot, monkeypatch, *cut)[2] for cut in cuts} == {"old", "new"}


def test_losing_the_spare_slots_record_does_not_bring_back_a_retired_key(bench):
    call(bench, send_update, image_of(bench, key=NEW_KEY))
    rekey(bench, 1, NEW_KEY)
    call(bench, confirm_update)
    storage = bench.boards[1].storage
    # The next update first empties slot 0's record: one sector, and then its entry.
    storage.cut_at_write = len(storage.writes) + 1
    install(bench, image_of(bench, key=NEW_KEY))
    assert storage.writes[storage.cut_at_write] == "slots/0/"
    assert restarted(bench).state == "confirmed"
