package infra

import (
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	ekstypes "github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	iamtypes "github.com/aws/aws-sdk-go-v2/service/iam/types"
)

// NodeRole is the role that nodes run as, its instance profile and its access entry.
type NodeRole struct {
	Role
	// CNIPolicy lets the VPC CNI use the node's credentials, for the cluster's IP family.
	CNIPolicy bool
	// SSMPolicy lets Session Manager open sessions on the nodes.
	SSMPolicy bool
	// InstanceProfile makes a profile; see ProfileName.
	InstanceProfile bool
	AccessEntry     bool
	AccessEntryType string
}

// ProfileName is the name of the instance profile. A role that is managed elsewhere may serve
// several clusters, and may have a profile of its own name already.
func (r *NodeRole) ProfileName() string {
	if r.ExistingARN != "" {
		return fit(r.Name+"-"+r.Cluster, 128)
	}
	return r.Name
}

// AccessEntryTypes lists the kinds of node that an access entry can admit.
func AccessEntryTypes() []string { return []string{"EC2_LINUX", "EC2_WINDOWS"} }

const (
	workerPolicy   = "AmazonEKSWorkerNodePolicy"
	registryPolicy = "AmazonEC2ContainerRegistryPullOnly"
	cniPolicy      = "AmazonEKS_CNI_Policy"
	// ssmPolicy reads every parameter of the account. Release 0.1.0 attached it, so it is detached unless the user lists it.
	ssmPolicy = "AmazonSSMManagedInstanceCore"

	sidAddresses = "JoinerAssignAddresses"
	sidSessions  = "JoinerSessionManager"
)

type nodeRoleView struct {
	roleView
	node    *NodeRole
	profile *iamtypes.InstanceProfile
	entry   *ekstypes.AccessEntry
}

func (*NodeRole) kind() string { return "node-role" }

func (r *NodeRole) load(s scene) (view, error) {
	role, err := loadRole(s, &r.Role)
	if err != nil {
		return nil, err
	}
	v := nodeRoleView{roleView: role, node: r}
	if v.profile, err = s.findProfile(s.ctx, r.ProfileName()); err != nil {
		return nil, err
	}
	if s.cluster == nil || v.usesConfigMapOnly() {
		return v, nil
	}
	principal := v.arn()
	if v.live != nil {
		principal = aws.ToString(v.live.Arn)
	}
	out, err := s.EKS.DescribeAccessEntry(s.ctx, &eks.DescribeAccessEntryInput{ClusterName: &r.Cluster, PrincipalArn: &principal})
	if err == nil {
		v.entry = out.AccessEntry
	}
	return v, ignoreNotFound(err)
}

func (v nodeRoleView) usesConfigMapOnly() bool {
	return v.cluster.AccessConfig != nil && v.cluster.AccessConfig.AuthenticationMode == ekstypes.AuthenticationModeConfigMap
}

func (v nodeRoleView) profileTags() map[string]string {
	if v.profile == nil {
		return nil
	}
	return fromIAMTags(v.profile.Tags)
}

func (v nodeRoleView) status() Status {
	status := v.roleView.status()
	v.note(&status, v.profileTags())
	if v.node.InstanceProfile && v.own.owns(v.profileTags()) {
		status.InstanceProfileARN = aws.ToString(v.profile.Arn)
	}
	if v.entry != nil {
		v.note(&status, v.entry.Tags)
		if v.node.AccessEntry {
			status.AccessEntryARN = aws.ToString(v.entry.AccessEntryArn)
		}
	}
	return status
}

func (v nodeRoleView) awsPolicies(names ...string) (arns []string) {
	for _, name := range names {
		arns = append(arns, v.account.awsPolicy(name))
	}
	return arns
}

// policies returns what the role should have. AWS has no managed policy for the CNI on IPv6.
func (v nodeRoleView) policies() (managed []string, inline string) {
	names := []string{workerPolicy, registryPolicy}
	var statements []statement
	network := v.cluster.KubernetesNetworkConfig
	if ipv6 := network != nil && network.IpFamily == ekstypes.IpFamilyIpv6; v.node.CNIPolicy && ipv6 {
		statements = append(statements,
			allow(sidAddresses, values{"ec2:AssignIpv6Addresses", "ec2:DescribeInstanceTypes", "ec2:DescribeInstances",
				"ec2:DescribeNetworkInterfaces", "ec2:DescribeSubnets", "ec2:DescribeTags"}, values{"*"}, nil),
			allow("JoinerTagInterfaces", values{"ec2:CreateTags"}, values{Account{v.account.Partition, v.account.Region, "*"}.regional("ec2", "network-interface/*")}, nil),
		)
	} else if v.node.CNIPolicy {
		names = append(names, cniPolicy)
	}
	if v.node.SSMPolicy {
		statements = append(statements, allow(sidSessions, values{"ssm:UpdateInstanceInformation", "ssmmessages:CreateControlChannel",
			"ssmmessages:CreateDataChannel", "ssmmessages:OpenControlChannel", "ssmmessages:OpenDataChannel"}, values{"*"}, nil))
	}
	if len(statements) > 0 {
		inline = document(encode(statements...))
	}
	return v.awsPolicies(names...), inline
}

func (v nodeRoleView) changes() ([]step, error) {
	if err := v.obstacle(); err != nil {
		return nil, err
	}
	var steps []step
	if !v.supplied() {
		err := v.checkPolicies()
		if err == nil {
			steps, err = v.settingSteps(statement{Sid: "JoinerTrustEC2", Effect: "Allow", Action: values{"sts:AssumeRole"},
				Principal: map[string]values{"Service": v.account.ec2Principals()}})
		}
		if err != nil {
			return nil, err
		}
		managed, inline := v.policies()
		grants := v.grantSteps(managed, inline)
		if len(grants) == 0 {
			grants = v.revokeSteps(managed, v.awsPolicies(cniPolicy, ssmPolicy), inline)
		}
		steps = append(steps, grants...)
	}
	profile, err := v.profileSteps()
	if err != nil {
		return nil, err
	}
	entry, err := v.entrySteps()
	return slices.Concat(steps, profile, entry), err
}

func (v nodeRoleView) profileSteps() ([]step, error) {
	name, tags := aws.String(v.node.ProfileName()), v.profileTags()
	what := "the instance profile " + *name
	addRole := step{what + " does not hold " + v.what(), func() error {
		err := failed(v.IAM.AddRoleToInstanceProfile(v.ctx, &iam.AddRoleToInstanceProfileInput{InstanceProfileName: name, RoleName: v.name}))
		if hasCode(err, "LimitExceeded") { // A profile holds one role, so the read was stale.
			return nil
		}
		return err
	}}
	switch {
	case !v.node.InstanceProfile && v.own.mayDelete(tags):
		return []step{v.removeProfile(v.profile)}, v.checkUnused(v.profile)
	case !v.node.InstanceProfile:
		return nil, nil
	case v.profile == nil:
		return []step{{what + " is missing", func() error {
			return failed(v.IAM.CreateInstanceProfile(v.ctx, &iam.CreateInstanceProfileInput{InstanceProfileName: name, Path: &v.spec.Path, Tags: toIAMTags(v.own.wanted())}))
		}}, addRole}, nil
	case !v.own.owns(tags):
		return nil, v.own.foreign(what, tags, "set create_instance_profile = false, or "+v.own.handOver())
	}
	steps := v.own.tagSteps(what, tags,
		func(tags map[string]string) error {
			return failed(v.IAM.TagInstanceProfile(v.ctx, &iam.TagInstanceProfileInput{InstanceProfileName: name, Tags: toIAMTags(tags)}))
		},
		func(keys []string) error {
			return failed(v.IAM.UntagInstanceProfile(v.ctx, &iam.UntagInstanceProfileInput{InstanceProfileName: name, TagKeys: keys}))
		})
	for _, role := range v.profile.Roles {
		if aws.ToString(role.RoleName) == *v.name {
			return steps, nil
		}
		steps = append(steps, step{what + " holds the role " + aws.ToString(role.RoleName), func() error {
			return v.removeFromProfile(v.ctx, v.profile, role.RoleName)
		}})
	}
	return append(steps, addRole), nil
}

func (v nodeRoleView) removeProfile(profile *iamtypes.InstanceProfile) step {
	return step{"the instance profile " + aws.ToString(profile.InstanceProfileName) + " still exists", func() error { return v.deleteProfile(v.ctx, profile) }}
}

func (v nodeRoleView) entrySteps() ([]step, error) {
	what := "the access entry for " + v.what()
	create := step{what + " is missing", func() error {
		role, err := v.IAM.GetRole(v.ctx, &iam.GetRoleInput{RoleName: v.name})
		if err != nil {
			return err
		}
		tags := v.own.wanted()
		tags[roleIDTag] = aws.ToString(role.Role.RoleId)
		return failed(v.EKS.CreateAccessEntry(v.ctx, &eks.CreateAccessEntryInput{ClusterName: &v.node.Cluster, PrincipalArn: role.Role.Arn, Type: &v.node.AccessEntryType, Tags: tags}))
	}}
	switch {
	case !v.node.AccessEntry:
		return v.removeEntry(), nil
	case v.usesConfigMapOnly():
		return nil, fmt.Errorf("the cluster %s has the authentication mode CONFIG_MAP, which allows no access entries; change it to API_AND_CONFIG_MAP, "+
			"or set create_access_entry = false and map the role in aws-auth yourself", v.node.Cluster)
	case v.entry == nil:
		return []step{create}, nil
	}
	kind, madeFor := aws.ToString(v.entry.Type), v.entry.Tags[roleIDTag]
	switch {
	case !v.own.owns(v.entry.Tags) && v.live == nil:
		return nil, fmt.Errorf("%s was left by an earlier role of that name, and would not admit a new one; delete it from the cluster %s", what, v.node.Cluster)
	case !v.own.owns(v.entry.Tags) && kind == v.node.AccessEntryType:
		return nil, nil // A managed node group with the same role has made one. It serves, and stays theirs.
	case !v.own.owns(v.entry.Tags):
		return nil, fmt.Errorf("%s is of the type %s and Joiner did not make it; match it with access_entry_type, or set create_access_entry = false", what, kind)
	case kind != v.node.AccessEntryType:
		return []step{v.deleteEntry(what + " is of the type " + kind), create}, nil
	case v.live == nil || (madeFor != "" && madeFor != aws.ToString(v.live.RoleId)):
		return []step{v.deleteEntry(what + " was made for an earlier role of that name"), create}, nil
	}
	return v.eksTagSteps(what, v.entry.AccessEntryArn, v.entry.Tags), nil
}

func (v nodeRoleView) deleteEntry(problem string) step {
	return step{problem, func() error {
		return ignoreNotFound(failed(v.EKS.DeleteAccessEntry(v.ctx, &eks.DeleteAccessEntryInput{ClusterName: &v.node.Cluster, PrincipalArn: v.entry.PrincipalArn})))
	}}
}

func (v nodeRoleView) removeEntry() []step {
	if v.entry == nil || !v.own.mayDelete(v.entry.Tags) {
		return nil
	}
	return []step{v.deleteEntry("the access entry for " + v.what() + " still exists")}
}

// checkUnused refuses to cut off running instances: they would lose their credentials, and the cluster with them.
func (v nodeRoleView) checkUnused(profiles ...*iamtypes.InstanceProfile) error {
	ids, err := v.instancesWith(profiles)
	if len(ids) == 0 {
		return err
	}
	return fmt.Errorf("%s is in use by running instances, which would drop out of their cluster: %s; "+
		"first delete their node pools, or move their node classes to another role and let the nodes be replaced", v.what(), someOf(ids))
}

// instancesWith returns the ids of the pending and running instances that have one of the profiles.
func (s scene) instancesWith(profiles []*iamtypes.InstanceProfile) ([]string, error) {
	var arns, ids []string
	for _, profile := range profiles {
		arns = append(arns, aws.ToString(profile.Arn))
	}
	for batch := range slices.Chunk(arns, 100) {
		instances, err := s.describeInstances(s.ctx, filter("iam-instance-profile.arn", batch...),
			filter("instance-state-name", string(ec2types.InstanceStateNamePending), string(ec2types.InstanceStateNameRunning)))
		if err != nil {
			return nil, err
		}
		for _, instance := range instances {
			ids = append(ids, aws.ToString(instance.InstanceId))
		}
	}
	return ids, nil
}

func (v nodeRoleView) removal() ([]step, error) {
	steps := v.removeEntry()
	var profiles, admitted []*iamtypes.InstanceProfile
	var err error
	if v.deletable() {
		profiles, err = v.profilesHolding()
	} else if v.supplied() && len(steps) > 0 {
		// The role stays, but this cluster's nodes would lose their access entry.
		admitted, err = v.profilesHolding()
		admitted = slices.DeleteFunc(admitted, func(profile *iamtypes.InstanceProfile) bool {
			return !v.madeByController(Scope{Cluster: v.node.Cluster}, profile)
		})
	}
	if err != nil {
		return nil, err
	}
	listed := func(profile *iamtypes.InstanceProfile) bool {
		return aws.ToString(profile.Arn) == aws.ToString(v.profile.Arn)
	}
	if v.own.mayDelete(v.profileTags()) && !slices.ContainsFunc(profiles, listed) {
		profiles = append(profiles, v.profile)
	}
	for _, profile := range profiles {
		if v.own.mayDelete(fromIAMTags(profile.Tags)) || v.madeByController(Scope{Cluster: v.node.Cluster}, profile) {
			steps = append(steps, v.removeProfile(profile))
			continue
		}
		steps = append(steps, step{"the instance profile " + aws.ToString(profile.InstanceProfileName) + " still holds " + v.what(), func() error {
			return v.removeFromProfile(v.ctx, profile, v.name)
		}})
	}
	return append(steps, v.removalSteps()...), v.checkUnused(append(profiles, admitted...)...)
}

func (v nodeRoleView) observe(importing bool) {
	inline, _ := splitPolicies(v.ownInline)
	_, addresses := inline[sidAddresses]
	_, sessions := inline[sidSessions]
	joiners := v.awsPolicies(workerPolicy, registryPolicy, cniPolicy)
	if !sessions {
		joiners = append(joiners, v.account.awsPolicy(ssmPolicy))
	}
	v.observeRole(importing, joiners)
	if !importing {
		return
	}
	if v.ours() {
		v.node.CNIPolicy = addresses || slices.Contains(v.attached, v.account.awsPolicy(cniPolicy))
		v.node.SSMPolicy = sessions || slices.Contains(v.attached, v.account.awsPolicy(ssmPolicy))
	}
	v.node.InstanceProfile, v.node.AccessEntry = v.own.owns(v.profileTags()), v.entry != nil
	if v.entry != nil {
		v.node.AccessEntryType = aws.ToString(v.entry.Type)
	}
	if v.supplied() && v.node.InstanceProfile {
		v.node.Tags = v.own.observed(v.profileTags(), true)
	}
}
