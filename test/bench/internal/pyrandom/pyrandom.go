// Package pyrandom draws the numbers that the random module of CPython 3.11 draws from the same seed. Karpenter's
// figures were measured on workloads drawn that way, so any other sequence would end the comparison.
package pyrandom

import (
	"math"
	"math/bits"

	"gonum.org/v1/gonum/mathext/prng"
)

// Rand is a sequence of draws.
type Rand struct {
	source *prng.MT19937
	// The Box-Muller transform makes two normal deviates at a time, and the second waits here.
	spare    float64
	hasSpare bool
}

// New is random.Random(seed).
func New(seed uint64) *Rand {
	words := []uint32{uint32(seed)}
	if seed > math.MaxUint32 {
		words = append(words, uint32(seed>>32))
	}
	source := prng.NewMT19937()
	source.SeedFromKeys(words)
	return &Rand{source: source}
}

// Float64 is random(): 53 bits, from two words.
func (r *Rand) Float64() float64 {
	high, low := uint64(r.source.Uint32()>>5), uint64(r.source.Uint32()>>6)
	return float64(high<<26|low) / (1 << 53)
}

// IntN is randrange(n), for a positive n that fits in 32 bits.
func (r *Rand) IntN(n int) int {
	for {
		if drawn := int(r.source.Uint32() >> bits.LeadingZeros32(uint32(n))); drawn < n {
			return drawn
		}
	}
}

// Choice is choice(options).
func Choice[T any](r *Rand, options ...T) T { return options[r.IntN(len(options))] }

// Normal is gauss(mean, deviation).
func (r *Rand) Normal(mean, deviation float64) float64 {
	deviate := r.spare
	if !r.hasSpare {
		sin, cos := math.Sincos(2 * math.Pi * r.Float64())
		radius := math.Sqrt(2 * r.Exponential(1))
		deviate, r.spare = radius*cos, radius*sin
	}
	r.hasSpare = !r.hasSpare
	return mean + deviate*deviation
}

// Exponential is expovariate(rate).
func (r *Rand) Exponential(rate float64) float64 { return -math.Log(1-r.Float64()) / rate }

// Pareto is paretovariate(shape).
func (r *Rand) Pareto(shape float64) float64 { return math.Pow(1-r.Float64(), -1/shape) }
