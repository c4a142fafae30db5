package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/engine/eligibility"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/engine/solver"
)

// PoolSummary is a pool's size and cost.
type PoolSummary struct {
	Name string `json:"name"`
	Tally
	// Problem says why the pool cannot launch.
	Problem string `json:"problem,omitempty"`
	// Rollout says how far the replacement of its nodes has got, or why that has halted.
	Rollout *Reason `json:"rollout,omitempty"`
}

// Pool is a pool's use against its limits, and its budgets through the week.
type Pool struct {
	PoolSummary
	Limits   []Limit   `json:"limits"`
	Verdicts []Verdict `json:"verdicts"`
	Budgets  []Budget  `json:"budgets"`
	// TimeZone is that of the pool's schedules, and of the times in Budgets.
	TimeZone string   `json:"timeZone"`
	Warnings []string `json:"warnings"`
	Context
}

// Limit is the use of a resource.
type Limit struct {
	Resource corev1.ResourceName `json:"resource"`
	Used     resource.Quantity   `json:"used"`
	// Limit is nil for none.
	Limit *resource.Quantity `json:"limit"`
}

// Budget is what a pool's budgets together allow for one reason.
type Budget struct {
	Reason v1.DisruptionReason `json:"reason"`
	// Now is how many more nodes may go, and Blocker why none may.
	Now     int     `json:"now"`
	Blocker *Reason `json:"blocker,omitempty"`
	Week    []Span  `json:"week"`
}

// Span is a stretch of time with one limit, for a pool that keeps its size.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// AtOnce is how many nodes may be unavailable together, or nil for any number.
	AtOnce *int `json:"atOnce"`
}

const week = 7 * 24 * time.Hour

// Pool explains the named pool.
func (c *Cluster) Pool(name string) (*Pool, error) {
	pool := c.snapshot.Pool(name)
	if pool == nil {
		var known []string
		for _, other := range c.survey.Pools {
			if known = append(known, other.Name); other.Name == name {
				return nil, fmt.Errorf("pool %s has a class of the kind %s, and Joiner handles only EC2NodeClass", name, other.Spec.Template.Spec.NodeClassRef.Kind)
			}
		}
		return nil, notFound("nodepool", name, known)
	}
	p := &Pool{
		PoolSummary: c.summarizePool(pool), Limits: c.limits(pool.NodePool),
		Verdicts: verdicts(c.summaries(func(node *model.Node) bool { return eligibility.PoolName(node) == name })),
		Context: c.context(func(event *corev1.Event) bool {
			return event.InvolvedObject.Kind == "NodePool" && event.InvolvedObject.Name == name && !strings.Contains(event.Message, "from Unknown to True")
		}),
	}
	c.addBudgets(p, pool.NodePool)
	return p, nil
}

func (c *Cluster) summarizePool(pool *model.Pool) PoolSummary {
	s := PoolSummary{Name: pool.NodePool.Name, Problem: pool.Unusable}
	if rollout := c.forecast().Rollout(pool.NodePool); rollout != nil {
		s.Rollout = &Reason{Code: rollout.Reason, Message: rollout.Message}
	}
	if s.Problem == "" && !solver.HasOptions(pool) {
		s.Problem = "no instance type meets its requirements; widen them, or the zones of its class's subnets"
	}
	for i := range c.snapshot.Nodes {
		if node := &c.snapshot.Nodes[i]; eligibility.PoolName(node) == s.Name {
			s.count(c.snapshot, node)
		}
	}
	return s
}

func (c *Cluster) limits(pool *v1.NodePool) []Limit {
	usage := model.Usage(c.snapshot, pool.Name)
	names := slices.AppendSeq([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, v1.ResourceNodes}, maps.Keys(pool.Spec.Limits))
	slices.Sort(names)
	var limits []Limit
	for _, name := range slices.Compact(names) {
		limit := Limit{Resource: name, Used: usage[name]}
		if most, limited := pool.Spec.Limits[name]; limited {
			limit.Limit = &most
		}
		limits = append(limits, limit)
	}
	return limits
}

func (c *Cluster) addBudgets(p *Pool, pool *v1.NodePool) {
	policy, now := c.rules.Policy(pool.Name), c.survey.Now
	zone, err := time.LoadLocation(pool.Annotations[eligibility.AnnotationTimeZone])
	if err != nil || policy.Err != nil {
		zone = time.UTC
	}
	p.TimeZone, p.Warnings = zone.String(), append([]string{}, policy.Warnings(now)...)
	if limit, set := pool.Annotations[eligibility.AnnotationHourlyLimit]; set && policy.Err == nil {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s also caps the nodes that go in any hour, at %s", eligibility.AnnotationHourlyLimit, limit))
	}
	// Any percentage of no nodes is none, which would hide the schedule.
	usage := c.rules.Usage(pool.Name)
	size := usage.Nodes
	usage.Nodes = max(1, size)
	for _, method := range []eligibility.Cause{eligibility.Empty, eligibility.Underutilized, eligibility.Drifted} {
		allowance := policy.Allowance(method.Reason(), usage, now)
		b := Budget{Reason: method.Reason(), Now: min(allowance.Nodes, size-usage.Unavailable)}
		if allowance.Blocker != nil {
			b.Blocker = new(reasonOf(allowance.Blocker))
		}
		from := now.Truncate(time.Minute)
		for _, span := range policy.Spans(method.Reason(), usage.Nodes, from, from.Add(week)) {
			entry := Span{From: span.From.In(zone), To: span.To.In(zone)}
			if span.Limit != eligibility.Unlimited {
				entry.AtOnce = &span.Limit
			}
			b.Week = append(b.Week, entry)
		}
		p.Budgets = append(p.Budgets, b)
	}
}
