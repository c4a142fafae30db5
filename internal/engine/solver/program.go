package solver

import "slices"

// program is the linear relaxation of packing: buy fractions of offers, as cheaply as possible, so
// that their summed room covers the demand in every dimension. It solves the dual, which has only
// one variable for each dimension and is feasible at zero, by the simplex method. The struct is
// only a workspace, because a plan solves thousands of these.
type program struct {
	// tableau is stored by column. The last column has the bounds, and the last row the objective.
	tableau []float64
	rows    []*offer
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
	if len(p.dims) == 0 {
		return 0
	}
	p.chooseRows(offers, demand)
	rows, columns := len(p.rows), len(p.dims)
	p.tableau = slices.Grow(p.tableau[:0], (rows+1)*(columns+1))[:(rows+1)*(columns+1)]
	p.basic, p.free = p.basic[:0], p.free[:0]
	for j, dim := range p.dims {
		rates := p.column(j)
		for i, o := range p.rows {
			// Room beyond the whole demand is of no use; ignoring it keeps small demands honest.
			rates[i] = 1
			if room := float64(max(0, o.room[dim])); room < demand[dim] {
				rates[i] = room / demand[dim]
			}
		}
		rates[rows], p.free = -1, append(p.free, j)
	}
	bounds := p.column(columns)
	for i, o := range p.rows {
		bounds[i], p.basic = o.cost(), append(p.basic, columns+i)
	}
	bounds[rows] = 0

	for range maxPivots {
		column := 0
		for j := range columns {
			if p.column(j)[rows] < p.column(column)[rows] {
				column = j
			}
		}
		rates := p.column(column)
		if rates[rows] > -tolerance {
			break
		}
		row, tightest := -1, 0.0
		for i, rate := range rates[:rows] {
			if rate > tolerance {
				if ratio := bounds[i] / rate; row < 0 || ratio < tightest {
					row, tightest = i, ratio
				}
			}
		}
		if row < 0 {
			break
		}
		p.pivot(row, column)
	}
	for i, variable := range p.basic {
		if variable < columns && unitPrices != nil {
			unitPrices[p.dims[variable]] = max(0, bounds[i]) / demand[p.dims[variable]]
		}
	}
	return bounds[rows]
}

// chooseRows leaves out the offers that are clearly dearer than one that covers the whole demand,
// since their constraints can never bind.
func (p *program) chooseRows(offers []*offer, demand []float64) {
	p.rows = offers
	for i, o := range offers {
		if slices.ContainsFunc(p.dims, func(dim int) bool { return float64(o.room[dim]) < demand[dim] }) {
			continue
		}
		end := len(offers)
		for end > i+1 && offers[end-1].Price > o.cost()*1.001 {
			end--
		}
		p.rows = offers[:end]
		return
	}
}

func (p *program) column(j int) []float64 {
	height := len(p.rows) + 1
	return p.tableau[j*height : (j+1)*height]
}

func (p *program) pivot(row, column int) {
	factors := p.column(column)
	inverse := 1 / factors[row]
	for j := range len(p.dims) + 1 {
		if j == column {
			continue
		}
		other := p.column(j)[:len(factors)]
		lead := other[row] * inverse
		for i, factor := range factors {
			other[i] -= factor * lead
		}
		other[row] = lead
	}
	for i := range factors {
		factors[i] *= -inverse
	}
	factors[row] = inverse
	p.basic[row], p.free[column] = p.free[column], p.basic[row]
}
