"""docs/protocol.md against the code. Run this file to rewrite the page's generated parts."""

import hashlib
import re
import zlib
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.algorithms import AES
from cryptography.hazmat.primitives.cmac import CMAC

from flycube_bus import dictionary, update_commands
from flycube_hil.constellation import Constellation
from flycube_payload.link.keys import Key
from flycube_payload.store import Store

PAGE = Path(__file__).parents[2] / "docs" / "protocol.md"
SECRET = bytes(range(16))
TYPES = {">B": "u8", ">H": "u16", ">I": "u32", ">h": "i16"}


def described(field):
    if field.choices:
        return f"`{field.name}` ({', '.join(field.choices)})"
    if isinstance(field, update_commands.Raw):
        return f"`{field.name}` ({field.allowed()})"
    whole_range = field.high == field.missing - 1 and field.low <= 0
    kind = f"{field.size} bytes of text" if field.is_text else TYPES[field.code]
    return f"`{field.name}` ({kind}{'' if whole_range else ', ' + field.allowed()})"


def dictionary_table(commands):
    rows = ["| Opcode | Command | Arguments | Reply |", "|---|---|---|---|"]
    for command in commands:
        args, reply = (", ".join(map(described, part)) for part in (command.args, command.reply))
        summary = command.summary + " Hazardous." * command.hazardous
        rows.append(f"| {command.opcode} | `{command.name}`: {summary} | {args} | {reply} |")
    return "\n".join(rows)


def example(sequence=3):
    """Built from the page's words alone, with none of the project's code."""

    def sealed(frame):
        cmac = CMAC(AES(SECRET))
        cmac.update(frame)
        return frame + cmac.finalize()[:8]

    envelope = bytes.fromhex("94 01 c404 00000000 a178 c402 6869")
    digest = hashlib.sha256(envelope).digest()[:8]
    blob = len(envelope).to_bytes(4) + digest[4:] + envelope
    chunk = sealed(bytes.fromhex("010015") + digest[:4] + bytes(3) + blob)
    body = bytes([sequence]) + b"\x03\xff\xff" + chunk
    send = bytes.fromhex("f1c102") + len(body).to_bytes(2) + body
    return {
        "SEND": send + zlib.crc32(send).to_bytes(4),
        "CHUNK_POLL": chunk,
        "COMPLETE": sealed(bytes.fromhex("000118") + digest),
    }


def up_to_date_page():
    listing = "\n".join(f"{name:11}{data.hex()}" for name, data in example().items())
    page = PAGE.read_text()
    for marker, text in (
        ("dictionary", dictionary_table(dictionary.COMMANDS)),
        ("updates", dictionary_table(update_commands.COMMANDS)),
        ("example", f"```\n{listing}\n```"),
    ):
        pattern = f"(?s)(?<=<!-- {marker} -->\n).*?(?=<!-- end -->)"
        page = re.sub(pattern, text + "\n", page, count=1)
    return page


def test_the_page_lists_the_dictionary_as_it_is():
    assert PAGE.read_text() == up_to_date_page()


def test_the_pages_example_is_what_goes_over_usb_and_the_air(mocker):
    bench = Constellation([1], [0], key=Key(SECRET))
    bench.hosts[0].store = Store(salt=bytes(4))
    on_air = []
    bench.air.tap = lambda _, frame: on_air.append(frame)
    on_usb = mocker.spy(bench.boards[0].usb, "_host_writes")
    with bench:
        bench.stores[0].post([1], "x", b"hi")
        bench.loop.run_for(0.5)
    assert on_air == [example()["CHUNK_POLL"], example()["COMPLETE"]]
    sent = on_usb.call_args.args[0]
    # The sequence counts the greetings too, and so depends on how long the board took to boot.
    assert sent == example(sequence=sent[5])["SEND"]


if __name__ == "__main__":
    PAGE.write_text(up_to_date_page())
