package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	cloud "joiner.dev/joiner/internal/ec2"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/snapshot/survey"
	"joiner.dev/joiner/provider/infra"
	"joiner.dev/joiner/provider/install"
	"joiner.dev/joiner/provider/internal/shape"
	"joiner.dev/joiner/provider/preview"
)

const (
	maxReplacedNodes = "max_replaced_nodes"
	limitExceeded    = "That is more than max_replaced_nodes, which is %d. To go ahead, raise it in the same change.\n\n%s"
	limitUnchecked   = "So max_replaced_nodes cannot be checked. Correct the cause, or first apply whatever the unknown values come from. To go ahead with no limit, unset it."
	// surveyLife lets the resources of one plan share a reading of their cluster.
	surveyLife = 20 * time.Second
)

var errValuesUnknown = errors.New("some of its values are not known yet")

func maxReplacedNodesAttribute() schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional: true,
		MarkdownDescription: "The most nodes that one change of this resource may replace, a rename or a removal included. The plan fails if it would replace more, " +
			"or if the nodes cannot be counted. If this is not set, the plan only warns.",
		Validators: []validator.Int64{int64validator.AtLeast(0)},
	}
}

// previewMemory holds a *clusterMemory for each cluster's name.
type previewMemory struct{ clusters sync.Map }

type clusterMemory struct {
	mu     sync.Mutex
	survey *survey.Survey
	read   time.Time
	// market is looked up once, for a cluster whose controller publishes none.
	market    *instancetype.Market
	marketErr error
	// classes holds a preview.Edit for each class that this run has planned to create or change.
	classes sync.Map
	// pools holds a preview.Edit for each pool that this run has planned to create.
	pools sync.Map
	// notes has a runNote for each key.
	notes sync.Map
	// unwatched holds the state of each pool whose retirement the creation of its successor is to report.
	unwatched sync.Map
	limit     atomic.Pointer[limitChange]
}

func (m *previewMemory) of(cluster string) *clusterMemory {
	memory, _ := m.clusters.LoadOrStore(cluster, &clusterMemory{})
	return memory.(*clusterMemory)
}

func surveyOf(ctx context.Context, cluster *install.Cluster) (*survey.Survey, error) {
	reader, err := survey.Connect(cluster.Config)
	if err != nil {
		return nil, err
	}
	return survey.Read(ctx, reader)
}

func (d *providerData) previewCluster(ctx context.Context, name string) (preview.Cluster, error) {
	clients, err := d.clients(ctx)
	if err != nil {
		return preview.Cluster{}, err
	}
	memory := d.previews.of(name)
	memory.mu.Lock()
	defer memory.mu.Unlock()
	if time.Since(memory.read) > surveyLife {
		cluster, err := d.cluster(ctx, name)
		if err == nil {
			memory.survey, err = surveyOf(ctx, cluster)
		}
		if err != nil {
			return preview.Cluster{}, err
		}
		// A preview is still worth having with the default scoring.
		if described, err := clients.Cluster(ctx, name); err == nil {
			memory.survey.Scoring = cloud.ScoringOf(described)
		}
		memory.survey.LookUpPrices(func(string) (*instancetype.Market, error) {
			if memory.market == nil && memory.marketErr == nil {
				memory.market, memory.marketErr = cloud.ReadMarket(ctx, clients.Config, memory.survey.Classes)
			}
			return memory.market, memory.marketErr
		})
		memory.read = time.Now()
	}
	return preview.Cluster{Survey: memory.survey, AWS: cloud.NewReader(clients.Config, name)}, nil
}

// nodeChange is a planned update of something that nodes are compared with.
type nodeChange struct {
	title   string
	planned tftypes.Value
	// known is false while a value that the preview needs is not.
	known bool
	// scope has the nodes that the change could replace at most. Its zero value stands for all of them.
	scope infra.Scope
	try   func(preview.Cluster) (*preview.Impact, error)
	spell func(field string) string
}

// replacementLimit returns max_replaced_nodes, if it is set.
func replacementLimit(attributes tftypes.Value) (limit int64, limited bool) {
	limit, limited = shape.Plain(rawAttribute(attributes, maxReplacedNodes)).(int64)
	return limit, limited
}

// previewChange reports the nodes that a change replaces, and holds it to max_replaced_nodes. Terraform plans each
// resource again just before it applies it, so the limit is checked once more then.
func (d *providerData) previewChange(ctx context.Context, c nodeChange, diags *diag.Diagnostics) {
	limit, limited := replacementLimit(c.planned)
	name := stringAttribute(c.planned, "cluster_name")
	impact, err := d.impactOf(ctx, c)
	if errors.Is(err, install.ErrNoCluster) {
		return
	}
	if err != nil {
		d.reportUncounted(ctx, c, err, diags)
		return
	}
	for _, pool := range slices.Sorted(maps.Keys(impact.Mismatches)) {
		warnOfMismatch(pool, "With this change of "+c.title+", "+impact.Mismatches[pool], diags)
	}
	if len(impact.Nodes) == 0 {
		return
	}
	if c.scope.NodePool == "" {
		d.leavePaceToPools(ctx, name, impact)
	}
	summary, detail := fmt.Sprintf("Changing %s replaces %s", c.title, phrase.Counted(len(impact.Nodes), "node")), impact.Describe(c.spell)
	exceeded := limited && int64(len(impact.Nodes)) > limit
	if exceeded {
		detail = fmt.Sprintf(limitExceeded, limit, detail)
	}
	addErrorOrWarning(diags, exceeded, summary, detail)
}

// reportUncounted fails a plan that has a limit, unless that would hold even if every node were replaced.
func (d *providerData) reportUncounted(ctx context.Context, c nodeChange, cause error, diags *diag.Diagnostics) {
	limit, limited := replacementLimit(c.planned)
	summary, detail := "Changing "+c.title+" may replace nodes", "They could not be counted. "+explained(cause)
	if errors.Is(cause, errValuesUnknown) {
		c.scope.Cluster = stringAttribute(c.planned, "cluster_name")
		fleet, err := d.fleetOf(ctx, c.scope)
		if errors.Is(err, install.ErrNoCluster) || err == nil && fleet.Size() == 0 {
			return
		}
		if err == nil {
			summary = fmt.Sprintf("Changing %s may replace up to %s", c.title, phrase.Counted(fleet.Size(), "node"))
			limited = limited && int64(fleet.Size()) > limit
		}
		detail = "They cannot be counted, because " + cause.Error() + "."
	}
	if limited {
		detail += "\n\n" + limitUnchecked
	}
	addErrorOrWarning(diags, limited, summary, detail)
}

// leavePaceToPools has each pool that Terraform manages say how fast its nodes go. Pools are planned after what they
// depend on, and the same plan may change their budgets.
func (d *providerData) leavePaceToPools(ctx context.Context, name string, impact *preview.Impact) {
	for _, node := range impact.Nodes {
		d.note(factDrifts, name, node)
	}
	for _, pace := range impact.Paces {
		d.note(factHasDrift, name, pace.Pool)
	}
	var objects []*install.Object
	if cluster, err := d.cluster(ctx, name); err == nil {
		objects, _ = cluster.PoolsAndClasses(ctx)
	}
	impact.Paces = slices.DeleteFunc(impact.Paces, func(pace preview.Pace) bool {
		return !slices.ContainsFunc(objects, func(object *install.Object) bool {
			return object.GroupVersionKind() == install.NodePool && object.GetName() == pace.Pool && install.AppliedFields(object) == nil
		})
	})
}

func (d *providerData) impactOf(ctx context.Context, c nodeChange) (*preview.Impact, error) {
	if !c.known {
		return nil, errValuesUnknown
	}
	cluster, err := d.previewCluster(ctx, stringAttribute(c.planned, "cluster_name"))
	if err != nil {
		return nil, err
	}
	return c.try(cluster)
}

func (d *providerData) fleetOf(ctx context.Context, scope infra.Scope) (install.Fleet, error) {
	cluster, err := d.cluster(ctx, scope.Cluster)
	if err != nil {
		return install.Fleet{}, err
	}
	return cluster.Survey(ctx, scope)
}
