"""Adafruit's driver, with a send and a receive that neither block nor allocate a packet."""

import adafruit_rfm9x

from flycube_bus.rates import LADDER, needs_ldro

_FIFO = 0x00
_OP_MODE = 0x01
_CARRIER = 0x06
_FIFO_POINTER = 0x0D
_RX_START = 0x10
_IRQ_FLAGS = 0x12
_MODEM_STATUS = 0x18
_PACKET_SNR = 0x19
_TX_LENGTH = 0x22
_DIO_MAPPING = 0x40

# Whole register values (LoRa, low band), which spare the driver's read before each write.
_STANDBY = 0x89
_TRANSMIT = 0x8B
_RECEIVE = 0x8D
_DIO0_RX_DONE = 0x00
_DIO0_TX_DONE = 0x40
_CRC_ERROR = 0x20
_SIGNAL_DETECTED = 0x01
_RSSI_OFFSET_DB = 164
#: Anything this strong is another transmitter, even if its preamble was missed.
_BUSY_DBM = -95
SPI_HZ = 1320000


class Radio(adafruit_rfm9x.RFM9x):  # type: ignore[misc]
    snr_quarter_db = 0
    #: Added to the carrier for receiving, and taken from it for sending.
    doppler_hz = 0
    _offset_hz = 0
    _plain_carrier = 0

    def _offset(self, offset_hz: int) -> None:
        if offset_hz == self._offset_hz:
            return
        if not self._plain_carrier:
            for i in range(3):
                self._plain_carrier = self._plain_carrier << 8 | self._read_u8(_CARRIER + i)
        # A step is 32 MHz / 2^19. The board's floats are too coarse for this.
        carrier = self._plain_carrier + (offset_hz * 256 + 7812) // 15625
        self._write_u8(_OP_MODE, _STANDBY)
        for i in range(3):
            self._write_u8(_CARRIER + i, (carrier >> (16 - 8 * i)) & 0xFF)
        self._offset_hz = offset_hz

    def follow_doppler(self) -> None:
        """While listening, take up a new shift, unless that would lose a frame."""
        if self._offset_hz != self.doppler_hz and not self.hears_a_signal():
            self._offset(self.doppler_hz)
            self._write_u8(_OP_MODE, _RECEIVE)

    def tune(self, rate: int) -> None:
        factor, bandwidth_khz = LADDER[rate]
        self._write_u8(_OP_MODE, _STANDBY)
        self.signal_bandwidth = bandwidth_khz * 1000
        self.spreading_factor = factor
        self.low_datarate_optimize = needs_ldro(factor, bandwidth_khz)

    def start_listening(self) -> None:
        self._offset(self.doppler_hz)
        self._write_u8(_IRQ_FLAGS, 0xFF)
        self._write_u8(_DIO_MAPPING, _DIO0_RX_DONE)
        self._write_u8(_OP_MODE, _RECEIVE)

    def is_listening(self) -> bool:
        """False if the chip has reset itself or stopped answering."""
        return bool(self._read_u8(_OP_MODE) == _RECEIVE)

    def hears_a_signal(self) -> bool:
        status = self._BUFFER
        self._read_into(_MODEM_STATUS, status, 4)
        return bool(status[0] & _SIGNAL_DETECTED or status[3] - _RSSI_OFFSET_DB > _BUSY_DBM)

    def load(self, frame: memoryview) -> None:
        self._offset(-self.doppler_hz)
        self._write_u8(_OP_MODE, _STANDBY)
        self._write_u8(_IRQ_FLAGS, 0xFF)
        self._write_u8(_DIO_MAPPING, _DIO0_TX_DONE)
        self._write_u8(_FIFO_POINTER, 0)
        self._write_from(_FIFO, frame)
        self._write_u8(_TX_LENGTH, len(frame))

    def fire(self) -> None:
        self._write_u8(_OP_MODE, _TRANSMIT)

    def read(self, frame: memoryview, node_id: int, head_size: int) -> int:
        """Fetch the waiting packet and listen again. Returns its size, or 0 if it is damaged.

        Of another node's packet only `head_size` bytes are fetched.
        """
        self._write_u8(_OP_MODE, _STANDBY)
        registers = self._BUFFER
        self._read_into(_RX_START, registers, 4)
        size: int = 0 if registers[2] & _CRC_ERROR else registers[3]
        if size:
            self._write_u8(_FIFO_POINTER, registers[0])
            self._read_into(_FIFO, frame, head_size)
            if size > head_size and (frame[0] == node_id or frame[0] == 0xFF):
                self._read_into(_FIFO, frame[head_size:size])
                self.snr_quarter_db = (self._read_u8(_PACKET_SNR) ^ 0x80) - 0x80
        self._write_u8(_IRQ_FLAGS, 0xFF)
        self._write_u8(_OP_MODE, _RECEIVE)
        return size
