package awssim

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/google/uuid"
)

const rollbackPeriod = 7 * day

// rollbackWindow is open after an in-place upgrade.
type rollbackWindow struct {
	version string
	closes  time.Time
}

// SetClusterVersion changes a cluster's version outside EKS's rules, and leaves no trace of an update.
func (s *Sim) SetClusterVersion(name, version string) error {
	return s.withCluster(name, func(c *cluster) error {
		if err := checkVersion(version); err != nil {
			return err
		}
		c.Version, c.rollback = version, nil
		s.clusterChanged(c)
		return nil
	})
}

// ForceUpgrade is EKS's automatic upgrade to the next minor. It can be rolled back if the policy is STANDARD,
// and not if it is EXTENDED, since then it stands for the end of extended support.
func (s *Sim) ForceUpgrade(name string) error {
	return s.withCluster(name, func(c *cluster) error {
		next := versionOf(minorOf(c.Version) + 1)
		if _, released := s.calendar[next]; !released {
			return fmt.Errorf("EKS has no version after %s; add %s to the calendar", c.Version, next)
		}
		s.newUpdate(c, types.UpdateTypeVersionUpdate, versionParameter(next)).Status = types.UpdateStatusSuccessful
		s.moveCluster(c, next, c.SupportType == supportStandard)
		return nil
	})
}

func (s *Sim) moveCluster(c *cluster, version string, reversible bool) {
	c.rollback = nil
	if reversible {
		c.rollback = &rollbackWindow{c.Version, s.now().Add(rollbackPeriod)}
	}
	c.Version = version
	s.clusterChanged(c)
}

func versionParameter(version string) types.UpdateParam {
	return types.UpdateParam{Type: types.UpdateParamTypeVersion, Value: &version}
}

func (s *Sim) newUpdate(c *cluster, kind types.UpdateType, parameter types.UpdateParam) *types.Update {
	update := &types.Update{
		Id: new(uuid.NewString()), Type: kind, Status: types.UpdateStatusInProgress, CreatedAt: new(s.now()),
		Params: []types.UpdateParam{parameter}, Errors: []types.ErrorDetail{},
	}
	c.updates[*update.Id] = update
	return update
}

func (s *Sim) startUpdate(c *cluster, kind types.UpdateType, parameter types.UpdateParam, apply func()) *types.Update {
	update := s.newUpdate(c, kind, parameter)
	c.status = types.ClusterStatusUpdating
	s.after(seconds(s.delays.ClusterSeconds), func() {
		c.status, update.Status = types.ClusterStatusActive, types.UpdateStatusSuccessful
		apply()
	})
	return update
}

// updateCluster runs an update call on an active cluster.
func (r *request) updateCluster(name, token *string, input any, start func(*cluster) (*types.Update, error)) (any, error) {
	c, err := r.useCluster(name)
	if err != nil {
		return nil, err
	}
	return r.once(token, input, func() (any, error) {
		if c.status != types.ClusterStatusActive {
			return nil, conflict("ResourceInUseException", "Cannot update because cluster %s is in status %s.", c.Name, c.status)
		}
		update, err := start(c)
		return &struct{ Update *types.Update }{update}, err
	})
}

func (r *request) updateClusterVersion(in *eks.UpdateClusterVersionInput) (any, error) {
	version := aws.ToString(in.Version)
	return r.updateCluster(in.Name, in.ClientRequestToken, in, func(c *cluster) (*types.Update, error) {
		if r.supportOf(version) == types.VersionStatusUnsupported {
			return nil, r.invalid("unsupported Kubernetes version %s", version)
		}
		switch minorOf(version) - minorOf(c.Version) {
		case 0:
			return nil, r.invalid("Cluster is already at the desired configuration with version %s", version)
		case 1:
			return r.startUpdate(c, types.UpdateTypeVersionUpdate, versionParameter(version), func() { r.moveCluster(c, version, true) }), nil
		case -1:
			if !r.canRollBack(c) {
				return nil, r.invalid("Cluster %s can be rolled back only within 7 days of an in-place upgrade that was not forced by the end of extended support.", c.Name)
			}
			if err := r.checkOffered(version, c.SupportType); err != nil {
				return nil, err
			}
			if r.hasNewerKubelets(c) && !in.Force {
				return nil, badRequest("InvalidStateException", "Rollback readiness insights of cluster %s are in status ERROR.", c.Name)
			}
			return r.startUpdate(c, types.UpdateTypeVersionRollback, versionParameter(version), func() { r.moveCluster(c, version, false) }), nil
		}
		return nil, r.invalid("Unsupported Kubernetes minor version update from %s to %s", c.Version, version)
	})
}

func (s *Sim) canRollBack(c *cluster) bool {
	return c.rollback != nil && s.now().Before(c.rollback.closes)
}

// hasNewerKubelets tells whether a rollback would leave nodes ahead of the control plane.
func (s *Sim) hasNewerKubelets(c *cluster) bool {
	for _, i := range s.instances {
		if i.state == running && i.tags["kubernetes.io/cluster/"+c.Name] != "" && i.image.KubernetesVersion == c.Version {
			return true
		}
	}
	return false
}

// listInsights has one insight: the skew of kubelets, while a rollback is open.
func (r *request) listInsights(in *eks.ListInsightsInput) (any, error) {
	c, err := r.useCluster(in.ClusterName)
	if err != nil {
		return nil, err
	}
	out := &eks.ListInsightsOutput{Insights: []types.InsightSummary{}}
	if !r.canRollBack(c) {
		return out, nil
	}
	status := types.InsightStatus{Status: types.InsightStatusValuePassing, Reason: new("No kubelet is newer than the rollback's target.")}
	if r.hasNewerKubelets(c) {
		status = types.InsightStatus{Status: types.InsightStatusValueError, Reason: new("Some kubelets are newer than the rollback's target.")}
	}
	filter := orZero(in.Filter)
	if listed(filter.Categories, types.CategoryRollbackReadiness) && listed(filter.Statuses, status.Status) && listed(filter.KubernetesVersions, c.rollback.version) {
		out.Insights = append(out.Insights, types.InsightSummary{
			Id: new("kubelet-version-skew"), Name: new("Kubelet version skew"), Category: types.CategoryRollbackReadiness,
			KubernetesVersion: &c.rollback.version, InsightStatus: &status, LastRefreshTime: new(r.now()),
		})
	}
	return out, nil
}

func (r *request) updateClusterConfig(in *eks.UpdateClusterConfigInput) (any, error) {
	return r.updateCluster(in.Name, in.ClientRequestToken, in, func(c *cluster) (*types.Update, error) {
		if count(in.UpgradePolicy != nil, in.ZonalShiftConfig != nil, in.AccessConfig != nil, in.Logging != nil, in.ResourcesVpcConfig != nil, in.KubeSchedulerConfig != nil) > 1 {
			return nil, r.invalid("Only one type of update can be allowed.")
		}
		switch {
		case in.UpgradePolicy != nil:
			return r.updateUpgradePolicy(c, in.UpgradePolicy.SupportType)
		case in.KubeSchedulerConfig != nil:
			return r.updateScheduler(c, in.KubeSchedulerConfig)
		case in.ZonalShiftConfig != nil:
			enabled := aws.ToBool(in.ZonalShiftConfig.Enabled)
			parameter := types.UpdateParam{Type: types.UpdateParamTypeZonalShiftConfig, Value: new(strconv.FormatBool(enabled))}
			return r.startUpdate(c, types.UpdateTypeZonalShiftConfigUpdate, parameter, func() { c.ZonalShift, c.shiftConfigured = enabled, true }), nil
		case in.AccessConfig != nil:
			modes, mode := []string{"CONFIG_MAP", "API_AND_CONFIG_MAP", "API"}, string(in.AccessConfig.AuthenticationMode)
			if slices.Index(modes, mode) != slices.Index(modes, c.AuthenticationMode)+1 {
				return nil, r.invalid("Unsupported authentication mode update from %s to %s", c.AuthenticationMode, mode)
			}
			parameter := types.UpdateParam{Type: types.UpdateParamTypeAuthenticationMode, Value: &mode}
			return r.startUpdate(c, types.UpdateTypeAccessConfigUpdate, parameter, func() { c.AuthenticationMode = mode }), nil
		}
		return nil, notSimulated("updates other than of the upgrade policy, the scheduler, zonal shift and authentication mode")
	})
}

func (r *request) updateUpgradePolicy(c *cluster, supportType types.SupportType) (*types.Update, error) {
	wanted := string(supportType)
	switch {
	case wanted == "" || oneOf("support type", supportType) != nil:
		return nil, r.invalid("The support type %q is neither STANDARD nor EXTENDED.", wanted)
	case wanted == c.SupportType:
		return nil, r.invalid("No changes needed for the upgrade policy provided.")
	case wanted == supportStandard && r.supportOf(c.Version) != types.VersionStatusStandardSupport:
		return nil, r.invalid("Extended support cannot be disabled once a cluster has entered it. Upgrade to a version in standard support first.")
	}
	parameter := types.UpdateParam{Type: types.UpdateParamTypeUpgradePolicy, Value: new(toJSON(map[string]string{"supportType": wanted}))}
	return r.startUpdate(c, types.UpdateTypeUpgradePolicyUpdate, parameter, func() { c.SupportType = wanted }), nil
}

func (r *request) describeUpdate(in *eks.DescribeUpdateInput) (any, error) {
	c, err := r.useCluster(in.Name)
	if err != nil {
		return nil, err
	}
	update := c.updates[aws.ToString(in.UpdateId)]
	if update == nil {
		return nil, eksNotFound("No update found for ID: %s", aws.ToString(in.UpdateId))
	}
	return &eks.DescribeUpdateOutput{Update: update}, nil
}

func (r *request) listUpdates(in *eks.ListUpdatesInput) (any, error) {
	c, err := r.useCluster(in.Name)
	if err != nil {
		return nil, err
	}
	ids, next, err := page(r, sortedKeys(c.updates), itself, in.NextToken, in.MaxResults, eksPages)
	return &eks.ListUpdatesOutput{UpdateIds: ids, NextToken: next}, err
}
