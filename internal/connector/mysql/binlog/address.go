package binlog

import (
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"strconv"
)

const maxAddressText = len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff")

// appendUUID prints a UUID. MariaDB rearranges some in its indexes, but logs all in text order.
func appendUUID(dst []byte, id [16]byte) []byte {
	dst = hex.AppendEncode(dst, id[:4])
	for at := 4; at < 10; at += 2 {
		dst = hex.AppendEncode(append(dst, '-'), id[at:at+2])
	}
	return hex.AppendEncode(append(dst, '-'), id[10:])
}

func appendInet4(dst, address []byte) []byte {
	return netip.AddrFrom4([4]byte(address)).AppendTo(dst)
}

// appendInet6 prints an address as MariaDB does. Unlike package netip, it shortens even a single
// zero group, and shows IPv4-compatible addresses with dots.
func appendInet6(dst []byte, address [16]byte) []byte {
	var groups [8]uint16
	gapStart, gapLength, run := -1, 0, 0
	for i := range groups {
		groups[i] = binary.BigEndian.Uint16(address[2*i:])
		if run++; groups[i] != 0 {
			run = 0
		}
		if run > gapLength {
			gapStart, gapLength = i+1-run, run
		}
	}
	switch {
	case gapStart == 0 && gapLength == 6:
		return appendInet4(append(dst, "::"...), address[12:])
	case gapStart == 0 && gapLength == 5 && groups[5] == 0xffff:
		return appendInet4(append(dst, "::ffff:"...), address[12:])
	}
	for i := 0; i < len(groups); i++ {
		if i == gapStart {
			dst = append(dst, "::"...)
			i += gapLength - 1
			continue
		}
		if i > 0 && i != gapStart+gapLength {
			dst = append(dst, ':')
		}
		dst = strconv.AppendUint(dst, uint64(groups[i]), 16)
	}
	return dst
}
