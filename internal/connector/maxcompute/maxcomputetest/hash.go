package maxcomputetest

import (
	"math"
	"math/big"
	"time"
)

// bucketOf computes a row's bucket from its decoded values, or returns false if a type of its key has no hash function.
func (t *table) bucketOf(values []any) (int, bool) {
	var sum int32
	for _, name := range t.primaryKey {
		i := index(t.columns, name)
		hash, hashable := hashValue(t.legacyHasher, t.columns[i], values[i])
		if !hashable {
			return 0, false
		}
		sum += hash
	}
	return int(sum^(sum>>8)) % t.buckets, true
}

func hashValue(legacy bool, c column, value any) (int32, bool) {
	long := func(n int64) int32 { return hashLong(legacy, n) }
	text, _ := value.(string)
	moment, _ := time.Parse(time.DateTime, text)
	switch c.kind {
	case "tinyint", "smallint", "int", "bigint":
		return long(value.(int64)), true
	case "boolean":
		return map[bool]int32{true: 388737479, false: -978963218}[value.(bool)], true
	case "float":
		return long(int64(int32(math.Float32bits(float32(value.(float64)))))), true
	case "double":
		return long(int64(math.Float64bits(value.(float64)))), true
	case "date":
		day, _ := time.Parse(time.DateOnly, text)
		return long(day.Unix()), true
	case "datetime":
		return long(moment.UnixMilli()), true
	case "timestamp":
		return long(moment.Unix()<<30 | int64(moment.Nanosecond())), true
	case "decimal":
		number, _ := new(big.Rat).SetString(text)
		number.Mul(number, new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.scale)), nil)))
		high, low := new(big.Int).DivMod(number.Num(), new(big.Int).Lsh(big.NewInt(1), 64), new(big.Int))
		if c.size > 18 {
			return long(int64(low.Uint64())) + long(high.Int64()), true
		}
		return long(int64(low.Uint64())), true
	case "string", "varchar", "char", "binary":
		return hashBytes(legacy, []byte(text)), true
	default:
		return 0, false
	}
}

func hashLong(legacy bool, n int64) int32 {
	if legacy {
		return int32(n>>32) ^ int32(n)
	}
	n = n<<18 - n - 1
	n ^= n >> 31
	n += n<<2 + n<<4
	n ^= n >> 11
	n += n << 6
	n ^= n >> 22
	return int32(n)
}

func hashBytes(legacy bool, bytes []byte) (h int32) {
	for _, b := range bytes {
		if legacy {
			h = h<<5 - h + int32(int8(b))
			continue
		}
		h += int32(int8(b))
		h += h << 10
		h ^= h >> 6
	}
	if !legacy {
		h += h << 3
		h ^= h >> 11
		h += h << 15
	}
	return h
}
