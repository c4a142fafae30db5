package solver

import (
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
)

// bitset is a set of one pool's offers. Its methods return new sets, so sets can be shared.
type bitset []uint64

func bitsetWhere(size int, member func(int) bool) bitset {
	set := make(bitset, (size+63)/64)
	for i := range size {
		if member(i) {
			set.insert(i)
		}
	}
	return set
}

func (b bitset) insert(i int)   { b[i/64] |= 1 << (i % 64) }
func (b bitset) has(i int) bool { return b[i/64]&(1<<(i%64)) != 0 }

func (b bitset) and(other bitset) bitset {
	both := slices.Clone(b)
	for i := range both {
		both[i] &= other[i]
	}
	return both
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

func (b bitset) members() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range b {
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
