package solver

import "slices"

// program is the linear relaxation of packing: buy fractions of offers, as cheaply as possible, so
// that their summed room covers the demand in every dimension. It solves the dual, which has only
// one variable for each dimension and is feasible at zero, by the simplex method. The struct is
// only a workspace, because a plan solves thousands of these.
type program struct {
	tableau []float64
	dims    []int
	// basic names the variable of each row and free that of each column. Dimensions come first,
	// then the offers' slacks.
	basic, free []int
}

const (
	tolerance = 1e-10
	maxPivots = 200
)

// solve returns the least cost, and writes the price of a unit of each dimension to unitPrices
// unless that is nil.
func (p *program) solve(offers []*offer, demand, unitPrices []float64) float64 {
	clear(unitPrices)
	p.dims = p.dims[:0]
	for dim, amount := range demand {
		if amount >= 0.5 && slices.ContainsFunc(offers, func(o *offer) bool { return o.room[dim] > 0 }) {
			p.dims = append(p.dims, dim)
		}
	}
	rows, columns := len(offers), len(p.dims)
	if columns == 0 {
		return 0
	}
	width := columns + 1
	p.tableau = slices.Grow(p.tableau[:0], (rows+1)*width)[:(rows+1)*width]
	p.basic, p.free = p.basic[:0], p.free[:0]
	for i, o := range offers {
		for j, dim := range p.dims {
			// Room beyond the whole demand is of no use; ignoring it keeps small demands honest.
			p.tableau[i*width+j] = max(0, min(1, float64(o.room[dim])/demand[dim]))
		}
		p.tableau[i*width+columns] = o.cost()
		p.basic = append(p.basic, columns+i)
	}
	objective := p.tableau[rows*width:]
	for j := range columns {
		objective[j], p.free = -1, append(p.free, j)
	}
	objective[columns] = 0

	for range maxPivots {
		column := slices.Index(objective[:columns], slices.Min(objective[:columns]))
		if objective[column] > -tolerance {
			break
		}
		row, tightest := -1, 0.0
		for i := range rows {
			if rate := p.tableau[i*width+column]; rate > tolerance {
				if ratio := p.tableau[i*width+columns] / rate; row < 0 || ratio < tightest {
					row, tightest = i, ratio
				}
			}
		}
		if row < 0 {
			break
		}
		p.pivot(row, column, width)
	}
	for i, variable := range p.basic {
		if variable < columns && unitPrices != nil {
			unitPrices[p.dims[variable]] = max(0, p.tableau[i*width+columns]) / demand[p.dims[variable]]
		}
	}
	return objective[columns]
}

func (p *program) pivot(row, column, width int) {
	lead := p.tableau[row*width : (row+1)*width]
	inverse := 1 / lead[column]
	lead[column] = 1
	for j := range lead {
		lead[j] *= inverse
	}
	for i := 0; i*width < len(p.tableau); i++ {
		other := p.tableau[i*width : (i+1)*width]
		if factor := other[column]; i != row && factor != 0 {
			other[column] = 0
			for j, value := range lead {
				other[j] -= factor * value
			}
		}
	}
	p.basic[row], p.free[column] = p.free[column], p.basic[row]
}
