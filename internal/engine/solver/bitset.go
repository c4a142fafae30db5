package solver

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// bitset is a set of one pool's offers. Sets are shared, so only the maker of one may call insert or keep.
type bitset []uint64

func newBitset(size int) bitset { return make(bitset, (size+63)/64) }

func (b bitset) insert(i int)   { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b bitset) and(other bitset) bitset {
	both := slices.Clone(b)
	both.keep(other)
	return both
}

// keep removes the members that the other set lacks.
func (b bitset) keep(other bitset) {
	for i := range b {
		b[i] &= other[i]
	}
}

func (b bitset) or(other bitset) bitset {
	either := slices.Clone(b)
	for i := range either {
		either[i] |= other[i]
	}
	return either
}

func (b bitset) count() int {
	var n int
	for _, word := range b {
		n += bits.OnesCount64(word)
	}
	return n
}

func (b bitset) members() iter.Seq[int] { return b.membersFrom(0) }

func (b bitset) membersFrom(first int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := first / 64; i < len(b); i++ {
			word := b[i]
			if i == first/64 {
				word &^= 1<<(first%64) - 1
			}
			for ; word != 0; word &= word - 1 {
				if !yield(i*64 + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

func (b bitset) key() string {
	key := make([]byte, 0, 8*len(b))
	for _, word := range b {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	return string(key)
}
