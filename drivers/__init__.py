"""Devices' bytes to readings and back. The codecs know no ports or clocks."""
