package debezium

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"math/bits"
	"slices"
	"strconv"

	"millrace/internal/format"
	"millrace/internal/record"
)

// Connect spells a decimal as its digits with no point, in the fewest big-endian bytes of two's complement.

// maxDigits bounds the decimals that are read, since the time to print one grows faster than its size.
const maxDigits = 1000

func appendUnscaled(dst []byte, text string) []byte {
	words := make([]uint64, 1, 5) // least significant first; DECIMAL(65) takes four
	for i := range len(text) {
		if text[i] < '0' {
			continue // the sign or the point
		}
		carry := uint64(text[i] - '0')
		for w, word := range words {
			high, low := bits.Mul64(word, 10)
			words[w], carry = bits.Add64(low, carry, 0)
			carry += high
		}
		if carry != 0 {
			words = append(words, carry)
		}
	}
	words = append(words, 0) // room for the sign
	if text[0] == '-' {
		borrow := uint64(0)
		for w, word := range words {
			words[w], borrow = bits.Sub64(0, word, borrow)
		}
	}
	bytes := make([]byte, 0, 40)
	for _, word := range slices.Backward(words) {
		bytes = binary.BigEndian.AppendUint64(bytes, word)
	}
	for len(bytes) > 1 && bytes[0] == byte(int8(bytes[1])>>7) {
		bytes = bytes[1:]
	}
	return appendBytes(dst, bytes)
}

func readUnscaled(encoded string, scale int, column *record.Column) (record.Value, error) {
	bytes, err := format.DecodeBase64(encoded)
	if err != nil {
		return record.Value{}, err
	}
	if bytes == "" || len(bytes) > maxDigits/2 || scale < -maxDigits || scale > maxDigits {
		return record.Value{}, fmt.Errorf("%d bytes with the scale %d are no decimal of up to %d digits", len(bytes), scale, maxDigits)
	}
	digits := make([]byte, 0, 80)
	if len(bytes) <= 8 {
		n := int64(int8(bytes[0]))
		for i := 1; i < len(bytes); i++ {
			n = n<<8 | int64(bytes[i])
		}
		digits = strconv.AppendInt(digits, n, 10)
	} else {
		n := new(big.Int).SetBytes([]byte(bytes))
		if int8(bytes[0]) < 0 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(bytes))))
		}
		digits = append(digits, n.String()...)
	}
	return format.FromText(string(placePoint(digits, scale)), column)
}

func placePoint(digits []byte, scale int) []byte {
	for ; scale < 0; scale++ {
		digits = append(digits, '0')
	}
	if scale == 0 {
		return digits
	}
	sign := 0
	if digits[0] == '-' {
		sign = 1
	}
	for len(digits)-sign <= scale {
		digits = slices.Insert(digits, sign, '0')
	}
	return slices.Insert(digits, len(digits)-scale, '.')
}
