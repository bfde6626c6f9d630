package client

import (
	"math"
	"math/big"

	"github.com/shopspring/decimal"
)

// The service merges the versions of a key only within a bucket, so a row in the wrong bucket would be there twice. All
// arithmetic here wraps, and all shifts and bytes are signed, as in the Java SDK.

// hasher is one of the service's two families of hash functions.
type hasher struct {
	integer func(int64) int32
	text    func(string) int32
}

var hashers = map[string]hasher{"default": {mixInteger, mixText}, "legacy": {foldInteger, foldText}}

func mixInteger(n int64) int32 {
	n = ^n + n<<18
	n = (n ^ n>>31) * 21
	n = (n ^ n>>11) * 65
	return int32(n ^ n>>22)
}

// mixText is Jenkins's one-at-a-time hash.
func mixText(text string) (h int32) {
	for i := range len(text) {
		h = (h + int32(int8(text[i]))) * 1025
		h ^= h >> 6
	}
	h *= 9
	return (h ^ h>>11) * 32769
}

func foldInteger(n int64) int32 { return int32(n ^ n>>32) }

func foldText(text string) (h int32) {
	for i := range len(text) {
		h = 31*h + int32(int8(text[i]))
	}
	return h
}

// Hashable reports whether the upsert tunnel can take a key of the type.
func (t Type) Hashable() bool {
	switch t.Kind {
	case TinyInt, SmallInt, Int, BigInt, Boolean, Float, Double, Decimal, String, Varchar, Char, Binary, Date, DateTime, Timestamp:
		return true
	default:
		return false
	}
}

func (h hasher) hash(value Value, of Type) int32 {
	const secondsPerDay, hashOfTrue, hashOfFalse = 24 * 60 * 60, 0x172BA9C7, -0x3A59CB12
	switch of.Kind {
	case Boolean:
		if value.Int != 0 {
			return hashOfTrue
		}
		return hashOfFalse
	case Float:
		return h.integer(int64(int32(math.Float32bits(float32(value.Float)))))
	case Double:
		return h.integer(int64(math.Float64bits(value.Float)))
	case Date:
		return h.integer(value.Int * secondsPerDay)
	case Timestamp:
		return h.integer(value.Int<<30 | int64(value.Nanos))
	case Decimal:
		return h.decimal(value.Text, of)
	case String, Varchar, Char, Binary:
		return h.text(value.Text)
	default:
		return h.integer(value.Int)
	}
}

var lowBits = new(big.Int).SetUint64(math.MaxUint64)

// decimal hashes the unscaled value, as one integer or, if the type needs 128 bits, as two.
func (h hasher) decimal(text string, of Type) int32 {
	const digitsIn64Bits = 18
	number, _ := decimal.NewFromString(text) // the service refuses a record with any other text
	unscaled := number.Shift(int32(of.Scale)).BigInt()
	word := func(n *big.Int) int64 { return int64(new(big.Int).And(n, lowBits).Uint64()) }
	if of.Length <= digitsIn64Bits {
		return h.integer(word(unscaled))
	}
	return h.integer(word(unscaled)) + h.integer(word(new(big.Int).Rsh(unscaled, 64)))
}
