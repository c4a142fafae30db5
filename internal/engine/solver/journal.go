package solver

// step is one change to the model. The journal of steps is what makes trying and undoing cheap.
type step struct {
	action action
	class  *class
	node   *node
	count  int
}

type action uint8

const (
	wanted action = iota
	placed
	opened
	closed
	// charged counts a node against limits without adding it to the model.
	charged
)

// mark is a point in the journal.
type mark int

func (m *problem) mark() mark { return mark(len(m.journal)) }

func (m *problem) since(from mark) []step { return m.journal[from:] }

// want adds pending pods, or with a negative count withdraws them.
func (m *problem) want(c *class, count int) { m.do(step{action: wanted, class: c, count: count}) }

// place moves pending pods onto a node. The caller has checked that there is room.
func (m *problem) place(c *class, n *node, count int) { m.do(step{placed, c, n, count}) }

func (m *problem) open(n *node) { m.do(step{action: opened, node: n}) }

// close takes a node out of the model. Its pods vanish with it.
func (m *problem) close(n *node) { m.do(step{action: closed, node: n}) }

// charge holds back part of a pool's limits.
func (m *problem) charge(p *pool, amount vector) {
	m.do(step{action: charged, node: &node{pool: p, charge: amount}})
}

func (m *problem) do(s step) {
	switch s.action {
	case wanted:
		s.class.addPending(s.count)
	case placed:
		s.class.addPending(-s.count)
		m.board(s.class, s.node, s.count)
	case opened:
		m.planned = append(m.planned, s.node)
		m.account(s.node, 1)
	case closed:
		s.node.closed = true
		m.account(s.node, -1)
	case charged:
		m.account(s.node, 1)
	}
	if s.node != nil {
		s.node.touchedAt = m.mark()
	}
	m.journal = append(m.journal, s)
	m.work++
}

// redo repeats steps that were rolled back.
func (m *problem) redo(steps []step) {
	for _, s := range steps {
		m.do(s)
	}
}

func (m *problem) rollback(to mark) {
	for m.mark() > to {
		s := m.journal[len(m.journal)-1]
		m.journal = m.journal[:len(m.journal)-1]
		switch s.action {
		case wanted:
			s.class.addPending(-s.count)
		case placed:
			m.unboard(s.node)
			s.class.addPending(s.count)
		case opened:
			m.planned = m.planned[:len(m.planned)-1]
			m.account(s.node, -1)
		case closed:
			s.node.closed = false
			m.account(s.node, 1)
		case charged:
			m.account(s.node, -1)
		}
	}
}

func (c *class) addPending(count int) {
	c.pending += count
	for _, rule := range c.spreads {
		if c.countsIn(rule.group) {
			rule.group.pending += count
		}
	}
}

// openedSince lists the planned nodes that were opened after the mark and are still open.
func (m *problem) openedSince(from mark) []*node {
	var nodes []*node
	for _, s := range m.since(from) {
		if s.action == opened && !s.node.closed {
			nodes = append(nodes, s.node)
		}
	}
	return nodes
}

// placedSince lists the placements after the mark that still stand.
func (m *problem) placedSince(from mark) []step {
	var steps []step
	for _, s := range m.since(from) {
		if s.action == placed && !s.node.closed {
			steps = append(steps, s)
		}
	}
	return steps
}
