package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	cloud "joiner.dev/joiner/controller/aws"
	"joiner.dev/joiner/internal/install"
	"joiner.dev/joiner/internal/phrase"
	"joiner.dev/joiner/internal/preview"
	"joiner.dev/joiner/internal/survey"
	"joiner.dev/joiner/provider/internal/shape"
)

const (
	maxReplacedNodes = "max_replaced_nodes"
	limitExceeded    = "That is more than max_replaced_nodes, which is %d. To go ahead, raise it in the same change.\n\n%s"
	limitUnchecked   = "So max_replaced_nodes cannot be checked. Correct the cause, or unset it to go ahead regardless."
	// surveyLife lets the resources of one plan share a reading of their cluster.
	surveyLife = 20 * time.Second
)

var errValuesUnknown = errors.New("some of its values are not known yet")

func maxReplacedNodesAttribute() schema.Int64Attribute {
	return schema.Int64Attribute{
		Optional: true,
		MarkdownDescription: "The most nodes that one change of this resource may replace. A plan that would replace more fails, and so does one " +
			"in which they cannot be counted. Unset, the plan only warns.",
		Validators: []validator.Int64{int64validator.AtLeast(0)},
	}
}

// previewMemory holds a *clusterMemory for each cluster's name.
type previewMemory struct{ clusters sync.Map }

type clusterMemory struct {
	mu     sync.Mutex
	survey *survey.Survey
	read   time.Time
	// classes holds a preview.Edit for each class that this run has planned to create or change.
	classes sync.Map
	// notes has a runNote for each key.
	notes sync.Map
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
	try   func(preview.Cluster) (*preview.Impact, error)
	spell func(field string) string
}

// replacementLimit returns max_replaced_nodes, if it is set and may fail this plan.
func replacementLimit(planned tftypes.Value) (limit int64, limited bool) {
	limit, set := shape.Plain(rawAttribute(planned, maxReplacedNodes)).(int64)
	return limit, set
}

// previewChange reports the nodes that a change replaces, and holds it to max_replaced_nodes. Terraform plans each
// resource again just before it applies it, so the limit is checked once more then, with every value known.
func (d *providerData) previewChange(ctx context.Context, c nodeChange, diags *diag.Diagnostics) {
	limit, limited := replacementLimit(c.planned)
	impact, err := d.impactOf(ctx, c)
	switch {
	case errors.Is(err, install.ErrNoCluster):
		return
	case errors.Is(err, errValuesUnknown), errors.Is(err, errConfigurationUnknown):
		diags.AddWarning("Changing "+c.title+" may replace nodes", fmt.Sprintf("They are counted at apply, before it is changed, because %v.", err))
		return
	case err != nil:
		detail := "They could not be counted. " + explained(err)
		if limited {
			detail += "\n\n" + limitUnchecked
		}
		addErrorOrWarning(diags, limited, "Changing "+c.title+" may replace nodes", detail)
		return
	}
	for _, pool := range slices.Sorted(maps.Keys(impact.Mismatches)) {
		warnOfMismatch(pool, "With this change of "+c.title+", "+impact.Mismatches[pool], diags)
	}
	if len(impact.Nodes) == 0 {
		return
	}
	summary, detail := fmt.Sprintf("Changing %s replaces %s", c.title, phrase.Counted(len(impact.Nodes), "node")), impact.Describe(c.spell)
	exceeded := limited && int64(len(impact.Nodes)) > limit
	if exceeded {
		detail = fmt.Sprintf(limitExceeded, limit, detail)
	}
	addErrorOrWarning(diags, exceeded, summary, detail)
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
