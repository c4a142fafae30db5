package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"joiner.dev/joiner/internal/compat"
	"joiner.dev/joiner/provider/evidence"
	"joiner.dev/joiner/provider/install"
)

// compatibilityTimeout allows for listing every pod of a large cluster.
const compatibilityTimeout = 10 * time.Minute

type compatibilityDataSource struct{ configuredData }

var _ datasource.DataSourceWithConfigure = (*compatibilityDataSource)(nil)

func newCompatibilityDataSource() datasource.DataSource { return &compatibilityDataSource{} }

func (*compatibilityDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_compatibility"
}

func (d *compatibilityDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model compatibilityModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, compatibilityTimeout)
	defer cancel()
	reader, err := d.readCluster(ctx, &model)
	if err != nil {
		addError(&resp.Diagnostics, "Cannot read the versions of cluster "+model.ClusterName.ValueString(), err)
		return
	}
	var found compat.Evidence
	if reader != nil {
		found = reader.Evidence(ctx)
	}
	if err := model.review(d.provider.facts(), found); err != nil {
		addError(&resp.Diagnostics, "Invalid version", err)
		return
	}
	if reader != nil && len(reader.Failures) > 0 {
		resp.Diagnostics.AddWarning("Some findings could not be confirmed", "These could not be read:\n\n"+strings.Join(reader.Failures, "\n"))
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, &model)...)
}

// readCluster fills in what the configuration leaves to the cluster. There is no reader without a controller.
func (d *compatibilityDataSource) readCluster(ctx context.Context, model *compatibilityModel) (*evidence.Reader, error) {
	if model.ClusterName.IsNull() {
		return nil, nil
	}
	clients, err := d.provider.clients(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := d.provider.cluster(ctx, model.ClusterName.ValueString())
	if err != nil {
		return nil, err
	}
	controllers, err := cluster.Controllers(ctx)
	if err != nil {
		return nil, err
	}
	fill := func(attribute *types.String, value string) {
		if attribute.IsNull() {
			*attribute = types.StringValue(value)
		}
	}
	fill(&model.KubernetesVersion, cluster.Version)
	controllers = slices.DeleteFunc(controllers, func(c install.FoundController) bool {
		return !model.Controller.IsNull() && model.Controller.ValueString() != controllerName(c.Product())
	})
	if len(controllers) == 0 {
		// A first installation is judged by its target alone.
		if fill(&model.ControllerVersion, model.TargetControllerVersion.ValueString()); model.ControllerVersion.ValueString() == "" {
			return nil, errors.New("it has no such controller. To ask about one that is not installed, set controller_version")
		}
		return nil, nil
	}
	// After a takeover the old Deployment is still there, scaled to zero.
	controller := slices.MaxFunc(controllers, func(a, b install.FoundController) int { return cmp.Compare(a.Replicas, b.Replicas) })
	if _, err := compat.ParseVersion(controller.Version); err != nil && model.ControllerVersion.IsNull() {
		return nil, fmt.Errorf("neither the image nor the labels of %s tell its release. Set controller_version", controller)
	}
	fill(&model.Controller, controllerName(controller.Product()))
	fill(&model.ControllerVersion, controller.Version)
	return &evidence.Reader{AWS: clients, Cluster: cluster, Controller: controller}, nil
}

// controllerName is a product as the attribute controller spells it.
func controllerName(product compat.Product) string { return strings.ToLower(string(product)) }

func (m *compatibilityModel) review(facts compat.Facts, found compat.Evidence) error {
	change := compat.Change{Product: compat.Karpenter}
	if m.Controller.ValueString() == controllerName(compat.Joiner) {
		change.Product = compat.Joiner
	}
	m.Controller = types.StringValue(controllerName(change.Product))
	release, kubernetes := m.ControllerVersion.ValueString(), m.KubernetesVersion.ValueString()
	var err error
	if change.From, err = parsePair(change.Product, release, kubernetes); err != nil {
		return err
	}
	change.To, err = parsePair(change.Product, cmp.Or(m.TargetControllerVersion.ValueString(), release), cmp.Or(m.TargetKubernetesVersion.ValueString(), kubernetes))
	if err != nil {
		return err
	}

	findings := facts.Review(change, found)
	status := "compatible"
	if target, known := facts.Find(change.Product, change.To.Version); !known {
		status = "unknown"
	} else {
		m.Oldest, m.Newest = types.StringValue(target.Oldest.String()), types.StringValue(target.Newest.String())
		if slices.ContainsFunc(findings, func(f compat.Finding) bool { return f.Severity == compat.Error }) {
			status = "incompatible"
		}
	}
	m.Status, m.Compatible, m.Findings = types.StringValue(status), types.BoolValue(status == "compatible"), findingModels(findings)
	if lowest := facts.Lowest(change.Product, change.To.Kubernetes); lowest != nil {
		m.Lowest = types.StringValue(lowest.String())
	}

	goal := change.To
	if m.TargetControllerVersion.IsNull() {
		goal.Version = nil
	}
	steps, err := facts.Path(change.Product, change.From, goal)
	if m.UpgradePath = stepModels(facts, steps, found); err != nil {
		m.NoPathBecause = types.StringValue(explained(err))
	}
	return nil
}

func parsePair(product compat.Product, release, kubernetes string) (pair compat.Pair, err error) {
	if pair.Version, err = compat.ParseRelease(product, release); err == nil {
		pair.Kubernetes, err = compat.ParseEKS(kubernetes)
	}
	return pair, err
}
